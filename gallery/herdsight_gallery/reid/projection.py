"""The herd's projection: regularized linear discriminant analysis on the backbone's features.

The closed-form solution is faster and, with few photos, more accurate than gradient descent.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from herdsight_gallery.arrays import Vectors
from herdsight_gallery.reid.embedding import (
    ALIGNED_VIEW,
    ORIGINAL_VIEW,
    ROTATED_VIEW,
    normalize_rows,
)
from herdsight_gallery.reid.gallery_photo import GalleryPhoto, PhotosByAnimal

_DIMENSIONS = 384
_RIDGE = 0.06  # relative to the scatter per image, so its influence falls with more images
_BACKGROUND_WEIGHT = 0.3
_DAMPING_FLOOR = 0.08  # of the largest variance: directions above this are scaled down
_MAX_PHOTOS, _MAX_CLASSES = 4000, 1000


@dataclass(frozen=True, eq=False)
class Projection:
    matrix: Vectors | None = None  # None: the model's own vectors are compared

    def project_features(self, features: NDArray[np.int8]) -> Vectors:
        """Unit vectors."""
        return normalize_rows(
            features if self.matrix is None else features.astype(np.float32) @ self.matrix
        )


def fit_projection(herd: PhotosByAnimal, background: Vectors | None) -> Projection:
    """`background` holds two images each of generated cows. None gives the identity.

    A small herd spans few dimensions, so without the background every impostor would be projected
    near an enrolled animal.
    """
    if background is None:
        return Projection()
    quota = _compute_photo_quota(
        [len(animal_photos) for animal_photos in herd.values()], _MAX_PHOTOS
    )
    classes = [
        rows for animal_photos in herd.values() for rows in _group_classes(animal_photos[-quota:])
    ]
    group_size = -(-sum(map(len, classes)) // _MAX_CLASSES)
    herd_means = [
        (part.mean(axis=(0, 1)) * len(part) ** 0.5)[None]
        for rows in classes
        for part in np.split(rows, range(group_size, len(rows), group_size))
    ]
    class_means = np.concatenate([*herd_means, _BACKGROUND_WEIGHT * background.mean(axis=1)])
    residuals = [(rows - rows.mean(axis=(0, 1))).reshape(-1, rows.shape[2]) for rows in classes]
    residuals.append((background[:, 0] - background[:, 1]) / 2)
    del classes

    solved = _divide_by_scatter(class_means, np.concatenate(residuals))
    variances, coefficients = linalg.eigh(solved @ class_means.T, driver="evd", check_finite=False)
    strongest = np.flatnonzero(variances > 1e-5 * variances[-1])[-_DIMENSIONS:]
    matrix = solved.T @ (coefficients[:, strongest] / np.sqrt(variances[strongest]))
    return Projection(
        _damp_principal_components(matrix, class_means[: len(herd_means)]) if herd_means else matrix
    )


def _compute_photo_quota(counts: Sequence[int], total: int) -> int:
    """Return the largest per-animal cap that keeps the sum of `counts` within `total`."""
    limits = np.arange(1, max(counts, default=1) + 1)
    totals = np.cumsum(np.bincount(counts, minlength=2)[::-1])[::-1][1:].cumsum()
    return int(limits[totals <= total].max(initial=1))


def estimate_headings(animal_photos: Sequence[GalleryPhoto]) -> list[int]:
    """Return 1 or -1 for the heading of each aligned photo, and 0 for the others."""
    headings: list[int] = []
    forward: Vectors | float = 0
    for embedding in (photo.embedding for photo in animal_photos):
        headings.append(0)
        if embedding.view_count > ROTATED_VIEW:
            cells = embedding.descriptors.astype(np.float32)
            difference = cells[ALIGNED_VIEW] - cells[ROTATED_VIEW]
            headings[-1] = 1 if np.sum(difference * forward) >= 0 else -1
            forward = forward + headings[-1] * difference
    return headings


def _group_classes(animal_photos: Sequence[GalleryPhoto]) -> Iterator[Vectors]:
    """Yield (photo, augmentation, feature) arrays, one per heading."""
    groups: dict[int, list[NDArray[np.int8]]] = {}
    for photo, heading in zip(animal_photos, estimate_headings(animal_photos), strict=True):
        features, views = photo.embedding.features, photo.embedding.view_count
        rows = [ALIGNED_VIEW if heading else ORIGINAL_VIEW, *range(views, len(features))]
        groups.setdefault(heading, []).append(features[rows])
    return (normalize_rows(np.stack(group)) for group in groups.values())


def _divide_by_scatter(class_means: Vectors, residuals: Vectors) -> Vectors:
    """Solve with the within-class scatter, up to a factor, in the smaller of primal and dual."""
    use_dual_form = len(residuals) < residuals.shape[1]
    scatter = residuals @ residuals.T if use_dual_form else residuals.T @ residuals
    scatter[np.diag_indices_from(scatter)] += _RIDGE * scatter.trace() / len(residuals) + 1e-6
    factor = linalg.cho_factor(scatter, overwrite_a=True, check_finite=False)
    if use_dual_form:
        coefficients = linalg.cho_solve(factor, residuals @ class_means.T, check_finite=False)
        return class_means - coefficients.T @ residuals
    return linalg.cho_solve(factor, class_means.T, check_finite=False).T


def _damp_principal_components(matrix: Vectors, herd: Vectors) -> Vectors:
    """Partly whiten the herd, since impostors share dominant traits such as a white face."""
    vectors = normalize_rows(herd @ matrix)
    variances, directions = np.linalg.eigh(vectors.T @ vectors)
    return matrix @ (directions / np.sqrt(variances + _DAMPING_FLOOR * variances[-1]))
