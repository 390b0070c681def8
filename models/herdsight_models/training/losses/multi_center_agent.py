"""The multi-center agent loss: softmax over agents, plus a triplet on the nearest wrong agents."""

from typing import Any

import torch
from pytorch_metric_learning.distances import CosineSimilarity
from pytorch_metric_learning.losses import BaseMetricLossFunction
from pytorch_metric_learning.types import IndicesTuple, LossDict
from pytorch_metric_learning.utils.indexing import convert_to_weights
from torch import Tensor
from torch.nn import functional


def compute_agent_similarities(features: Tensor, centers: Tensor, gamma: float) -> Tensor:
    """f · A[y] for every sample and class. Features and centers have unit length."""
    to_centers = torch.einsum("bd,ycd->byc", features, centers)
    return ((to_centers / gamma).softmax(dim=2) * to_centers).sum(dim=2)


def compute_agent_losses(
    similarities: Tensor, labels: Tensor, scale: float, margin: float, negatives: int, beta: float
) -> Tensor:
    """One loss for each sample."""
    wrong = similarities.scatter(1, labels[:, None], -torch.inf)
    nearest = wrong.topk(min(negatives, similarities.shape[1] - 1), dim=1).values
    triplets = (nearest - similarities.gather(1, labels[:, None]) + margin).relu().sum(dim=1)
    return (
        functional.cross_entropy(scale * similarities, labels, reduction="none") + beta * triplets
    )


def compute_center_spread(centers: Tensor) -> Tensor:
    """Distances within each class, over Y·C·(C-1). Each pair counts once, as in SoftTriple."""
    classes, count, _ = centers.shape
    first, second = torch.triu_indices(count, count, offset=1, device=centers.device)
    cosines = (centers @ centers.transpose(1, 2))[:, first, second]
    distances = (2 + 1e-5 - 2 * cosines).clamp(min=1e-5).sqrt()
    return distances.sum() / (classes * count * max(count - 1, 1))


class MultiCenterAgentLoss(BaseMetricLossFunction):
    """The defaults are the paper's for multi-view cattle.

    `scale` is its λ, `margin` its Δ and `negatives` its K. Its ablations are
    `centers_per_class=1`, `beta=0`, and both together. The centers are parameters: give them
    to an optimizer.
    """

    def __init__(
        self,
        num_classes: int,
        embedding_size: int,
        centers_per_class: int = 10,
        scale: float = 24,
        gamma: float = 0.1,
        tau: float = 0.2,
        margin: float = 0.4,
        negatives: int = 2,
        beta: float = 0.1,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if not isinstance(self.distance, CosineSimilarity):
            raise TypeError("distance must be CosineSimilarity")
        if centers_per_class < 1 or gamma <= 0:
            raise ValueError("centers_per_class and gamma must be above 0")
        self.scale, self.gamma, self.tau = scale, gamma, tau
        self.margin, self.negatives, self.beta = margin, negatives, beta
        directions = torch.randn(num_classes, centers_per_class, embedding_size)
        self.centers = torch.nn.Parameter(functional.normalize(directions, dim=2))

    def compute_loss(
        self,
        embeddings: Tensor,
        labels: Tensor | None,
        indices_tuple: IndicesTuple | None,
        ref_emb: Tensor | None,
        ref_labels: Tensor | None,
    ) -> LossDict:
        if labels is None or ref_emb is not None:
            raise ValueError("labels are required, and ref_emb is not supported")
        centers = functional.normalize(self.centers.to(embeddings), dim=2)
        similarities = compute_agent_similarities(
            functional.normalize(embeddings), centers, self.gamma
        )
        losses = compute_agent_losses(
            similarities, labels.long(), self.scale, self.margin, self.negatives, self.beta
        )
        sample_weights = convert_to_weights(indices_tuple, labels, embeddings.dtype)
        return {
            "loss": {
                "losses": losses * sample_weights,
                "indices": torch.arange(len(labels), device=labels.device),
            },
            "center_spread": {
                "losses": self.tau * compute_center_spread(centers),
                "indices": None,
            },
        }

    def default_distance(self) -> CosineSimilarity:
        return CosineSimilarity()
