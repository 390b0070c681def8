"""A replay buffer of generated batches, since a GPU consumes them faster than the CPU renders."""

from collections import defaultdict, deque
from typing import NamedTuple

import torch
from torch import Tensor

_BUFFER_SIZE = 100  # batches of each view and size


class ImageBatch(NamedTuple):
    images: Tensor
    trunks: Tensor
    overhead: Tensor


class SyntheticBatch(NamedTuple):
    matched: ImageBatch  # each cow's images in a row
    posed: ImageBatch  # from above, at any heading
    coats: Tensor  # the coat maps of the matched cows


class ReplayBuffer:
    """It is not checkpointed, so a resumed run starts with an empty buffer."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._earlier: dict[tuple[int, int], deque[SyntheticBatch]] = defaultdict(
            lambda: deque(maxlen=_BUFFER_SIZE)
        )

    def extend_batch(self, batch: SyntheticBatch, view: int) -> SyntheticBatch:
        """Concatenate `batch` with buffered batches of the same view and size."""
        buffer = self._earlier[view, batch.matched.images.shape[-1]]
        # All or none, since a GPU takes seconds to tune itself to each size of batch.
        count = self._count if len(buffer) >= self._count else 0
        replayed = [buffer[row] for row in torch.randperm(len(buffer))[:count].tolist()]
        buffer.append(batch)
        matched, posed, coats = zip(batch, *replayed, strict=True)
        return SyntheticBatch(
            concatenate_batches(*matched), concatenate_batches(*posed), torch.cat(coats)
        )


def concatenate_batches(*batches: ImageBatch) -> ImageBatch:
    return ImageBatch(*map(torch.cat, zip(*batches, strict=True)))
