"""One crop's embedding, and its serialization."""

import struct
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from herdsight_gallery.arrays import Vectors

SERIALIZATION_VERSION = "views"  # part of the fingerprint, so a new format invalidates stored bytes
_HEADER = struct.Struct("<5He")
ORIGINAL_VIEW, ALIGNED_VIEW, ROTATED_VIEW = range(3)


@dataclass(frozen=True, eq=False)
class Embedding:
    """One row per view, in int8 so that a large gallery fits in memory.

    The first view is the original crop. An overhead crop also has its aligned trunk and, in the
    gallery, that trunk rotated by 180 degrees.
    """

    features: NDArray[np.int8]  # the views, then augmented views for fitting the projection
    descriptors: NDArray[np.int8]  # view x cell x dimension; no cells without a local matcher
    cell_weights: NDArray[np.float16]
    markings: float = 1  # from 0, a plain coat, to 1
    infrared: bool = False
    weight: float = 1  # crop quality, from 0 (unusable) to 1

    @classmethod
    def from_features(
        cls, features: Vectors, cells: Vectors | None = None, markings: float = 1
    ) -> Embedding:
        """Each cell is a unit descriptor, then a weight. With no cells there is one view."""
        features = np.atleast_2d(features)
        cells = np.empty((1, 0, 1)) if cells is None else cells
        scales = np.abs(features).max(axis=1, keepdims=True).clip(1e-9)
        return cls(
            np.rint(127 * features / scales).astype(np.int8),
            np.rint(127 * cells[..., :-1]).astype(np.int8),
            cells[..., -1].astype(np.float16),
            markings,
        )

    @classmethod
    def from_bytes(cls, data: bytes) -> Embedding:
        rows, dimensions, views, cells, descriptor_size, markings = _HEADER.unpack_from(data)
        weights = np.frombuffer(data, "<f2", views * cells, _HEADER.size).reshape(views, cells)
        payload = np.frombuffer(data, np.int8, offset=_HEADER.size + weights.nbytes)
        features, descriptors = payload[: rows * dimensions], payload[rows * dimensions :]
        return cls(
            features.reshape(rows, dimensions),
            descriptors.reshape(views, cells, descriptor_size),
            weights,
            markings,
        )

    def to_bytes(self) -> bytes:
        header = _HEADER.pack(*self.features.shape, *self.descriptors.shape, self.markings)
        parts = (self.cell_weights.astype("<f2"), self.features, self.descriptors)
        return header + b"".join(part.tobytes() for part in parts)

    @property
    def view_count(self) -> int:
        return len(self.descriptors)

    @property
    def has_cells(self) -> bool:
        return self.descriptors.size > 0

    def as_query(self) -> Embedding:
        """Return the embedding without its gallery-only views."""
        views = min(self.view_count, ROTATED_VIEW)
        return Embedding(
            self.features[:views],
            self.descriptors[:views],
            self.cell_weights[:views],
            self.markings,
            self.infrared,
            self.weight,
        )


def normalize_rows(rows: NDArray[np.number]) -> Vectors:
    floats = rows.astype(np.float32)
    floats /= np.sqrt(np.einsum("...i,...i->...", floats, floats))[..., None].clip(1e-9)
    return floats
