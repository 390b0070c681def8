"""The losses that a recipe can name, with the settings that the two papers gave them."""

import math
from collections.abc import Callable, Mapping
from functools import partial

from pytorch_metric_learning import losses, miners
from torch import Tensor, nn

from herdsight_models.errors import ModelError
from herdsight_models.training.losses.multi_center_agent import MultiCenterAgentLoss
from herdsight_models.training.losses.reciprocal_triplet import SoftmaxReciprocalTripletLoss


class _MinedTriplet(nn.Module):
    def __init__(self, miner: miners.BaseMiner, margin: float) -> None:
        super().__init__()
        self.miner, self.loss = miner, losses.TripletMarginLoss(margin)

    def forward(self, embeddings: Tensor, labels: Tensor) -> Tensor:
        return self.loss(embeddings, labels, self.miner(embeddings, labels))


def _build_hard_triplet(margin: float = 0.5) -> nn.Module:
    return _MinedTriplet(miners.BatchHardMiner(), margin)


def _build_semi_hard_triplet(margin: float = 0.2) -> nn.Module:
    return _MinedTriplet(miners.TripletMarginMiner(margin, "semihard"), margin)


def _build_arcface(
    classes: int, dimensions: int, margin: float = math.degrees(0.1), scale: float = 32
) -> nn.Module:
    """A recipe's `margin` is in degrees, and the library's in radians."""
    return losses.ArcFaceLoss(classes, dimensions, math.radians(margin), scale)


_PROXY_LOSSES: dict[str, Callable[..., nn.Module]] = {
    "multi-center-agent": MultiCenterAgentLoss,
    "arcface": _build_arcface,
    "softtriple": partial(losses.SoftTripleLoss, la=24, gamma=0.05, margin=0.01),
    "proxy-nca": losses.ProxyNCALoss,
    "softmax-reciprocal-triplet": SoftmaxReciprocalTripletLoss,
}
_PAIR_LOSSES: dict[str, Callable[..., nn.Module]] = {
    "triplet-hard": _build_hard_triplet,
    "triplet-semi-hard": _build_semi_hard_triplet,
    "contrastive": losses.ContrastiveLoss,
}
LOSS_NAMES = (*_PROXY_LOSSES, *_PAIR_LOSSES)


def build_loss(name: str, options: Mapping[str, float], classes: int, dimensions: int) -> nn.Module:
    if name not in LOSS_NAMES:
        raise ModelError(f"there is no loss '{name}': choose from {', '.join(LOSS_NAMES)}")
    try:
        if name in _PAIR_LOSSES:
            return _PAIR_LOSSES[name](**options)
        return _PROXY_LOSSES[name](classes, dimensions, **options)
    except (TypeError, ValueError) as error:
        raise ModelError(f"loss_options do not fit {name}: {error}") from error
