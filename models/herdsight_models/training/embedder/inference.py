"""Runs a torch network on any number of crops."""

from collections.abc import Iterable
from itertools import islice

import numpy as np
import torch

from herdsight_models.arrays import FloatArray, ImageArray
from herdsight_models.imaging.preprocessing import Preprocessing, preprocess_crop
from herdsight_models.inference_session import ModelSignature
from herdsight_models.training.device import get_training_device
from herdsight_models.training.embedder.network import EmbeddingNetwork


class TorchSession:
    """An `InferenceSession` over a torch network that has not been exported."""

    signature = ModelSignature(notes={}, input_name="crops", input_shape=[], output_shape=[])

    def __init__(self, network: EmbeddingNetwork) -> None:
        self._network = _move_to_device(network)

    @torch.no_grad()
    def run(self, batch: FloatArray) -> list[FloatArray]:
        return [output.cpu().numpy() for output in self._network(_to_tensor(batch))]


@torch.no_grad()
def run_backbone(
    network: EmbeddingNetwork, preprocessing: Preprocessing, crops: Iterable[ImageArray]
) -> FloatArray:
    inputs, features = (preprocess_crop(crop, preprocessing) for crop in crops), []
    _move_to_device(network)
    while batch := list(islice(inputs, 16)):
        features.append(network.extract_features(_to_tensor(np.stack(batch))).cpu().numpy())
    return np.concatenate(features)


def _move_to_device(network: EmbeddingNetwork) -> EmbeddingNetwork:
    return network.to(get_training_device(), memory_format=torch.channels_last).eval()  # type: ignore[call-overload]


def _to_tensor(batch: FloatArray) -> torch.Tensor:
    return torch.from_numpy(batch).to(get_training_device(), memory_format=torch.channels_last)
