"""Softmax with reciprocal triplet, the loss that OpenCows2020 was published with."""

import torch
from torch import Tensor, nn


class SoftmaxReciprocalTripletLoss(nn.Module):
    """Cross-entropy plus `weight` times d(a, p) + 1 / d(a, n) on each anchor's hardest pair."""

    def __init__(self, num_classes: int, embedding_size: int, weight: float = 0.01) -> None:
        super().__init__()
        self.classifier = nn.Linear(embedding_size, num_classes)
        self.weight = weight

    def forward(self, embeddings: Tensor, labels: Tensor) -> Tensor:
        distances = (embeddings[:, None] - embeddings).square().sum(dim=2)
        same = labels[:, None] == labels
        farthest_positive = distances.masked_fill(~same, 0).amax(dim=1)
        nearest_negative = distances.masked_fill(same, torch.inf).amin(dim=1)
        reciprocal = (farthest_positive + 1 / (nearest_negative + 1e-6)).mean()
        softmax = nn.functional.cross_entropy(self.classifier(embeddings), labels)
        return softmax + self.weight * reciprocal
