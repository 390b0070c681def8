"""Losses of the local matcher and the pose head."""

import torch
from torch import Tensor
from torch.nn import functional

DISTANCE_PENALTY = 0.3  # per squared distance between two cells
_SCALE, _MARGIN = 40, 0.05
_SET_LOSS_WEIGHT = 0.7
_MOMENTS_WEIGHT = 4


def compute_local_scores(queries: Tensor, gallery: Tensor) -> Tensor:
    """Query by gallery: the weighted mean, over a query's cells, of each one's best match."""
    return _compute_weighted_mean(_find_best_matches(queries, gallery), queries)


def compute_matching_loss(cells: Tensor, labels: Tensor, crops_per_animal: int | None) -> Tensor:
    """Rank each crop's positives above all negatives.

    If the rows are grouped with `crops_per_animal` each, most of the loss scores a crop against an
    animal's set of crops, as the service does. A pairwise loss alone discards fine markings that
    only some angles show.
    """
    best, is_same_animal = _find_best_matches(cells, cells), labels[:, None] == labels
    is_other_crop = ~torch.eye(len(labels), dtype=torch.bool, device=labels.device)
    pair_loss = _compute_ranking_loss(
        _compute_weighted_mean(best, cells), is_same_animal, is_same_animal & is_other_crop, _MARGIN
    )
    if not crops_per_animal or crops_per_animal < 2:
        return pair_loss
    # Every cow loses the crop in the query's place, so that all have as many.
    rows = torch.arange(len(cells), device=cells.device)
    is_left_out = (rows[:, None] - rows) % crops_per_animal == 0
    set_matches = (
        best.masked_fill(is_left_out[:, None], -9).unflatten(2, (-1, crops_per_animal)).amax(dim=3)
    )
    is_own_set = is_same_animal[:, ::crops_per_animal]
    set_loss = _compute_ranking_loss(
        _compute_weighted_mean(set_matches, cells), is_own_set, is_own_set, 2 * _MARGIN
    )
    return torch.lerp(pair_loss, set_loss, _SET_LOSS_WEIGHT)


def _find_best_matches(queries: Tensor, gallery: Tensor) -> Tensor:
    """Query by cell by gallery crop."""
    centers = _compute_cell_centers(round(queries.shape[1] ** 0.5)).to(queries)
    penalties = -DISTANCE_PENALTY * centers.square().sum(dim=1, keepdim=True)
    ones = torch.ones_like(penalties)

    def append_columns(cells: Tensor, *columns: Tensor) -> Tensor:
        extra = torch.cat([*columns, torch.zeros_like(centers), torch.zeros_like(centers)], dim=1)
        rows = torch.cat([cells[..., :-1], extra.expand(len(cells), -1, -1)], dim=2).flatten(0, 1)
        return rows.half() if rows.is_cuda else rows

    # The distance penalty is part of the product, whose result is too large to pass over twice.
    # Zeros round the length up to the multiple of 8 that a GPU is fast at.
    query_rows = append_columns(queries, 2 * DISTANCE_PENALTY * centers, penalties, ones)
    cosines = append_columns(gallery, centers, ones, penalties) @ query_rows.T
    best = cosines.view(len(gallery), len(centers), len(queries), -1).max(dim=1).values
    return best.permute(1, 2, 0).float()


def _compute_weighted_mean(best: Tensor, queries: Tensor) -> Tensor:
    return (best * queries[..., -1:]).sum(dim=1)


def _compute_ranking_loss(
    scores: Tensor, is_same_animal: Tensor, is_positive: Tensor, margin: float
) -> Tensor:
    """The mean cross-entropy of each counted score against those of other cows in its row."""
    logits = _SCALE * (scores - margin * is_same_animal)
    negative_logits = logits.masked_fill(is_same_animal, -1e4).logsumexp(dim=1, keepdim=True)
    return (
        functional.softplus(negative_logits - logits) * is_positive
    ).sum() / is_positive.sum().clamp(min=1)


def compute_pose_loss(
    logits: tuple[Tensor, Tensor], trunks: Tensor, overhead: Tensor, unaligned_start: int
) -> Tensor:
    """Rows from `unaligned_start` have random headings and more weight. The rest are aligned."""
    trunk_logits, overhead_logits = (part.float() for part in logits)
    return (
        functional.binary_cross_entropy_with_logits(overhead_logits, overhead)
        + _compute_trunk_loss(trunk_logits[unaligned_start:], trunks[unaligned_start:])
        + _compute_trunk_loss(trunk_logits[overhead > 0], trunks[overhead > 0]) / 2
    )


def _compute_trunk_loss(logits: Tensor, trunks: Tensor) -> Tensor:
    """Cross-entropy, plus the error of the image moments from which the alignment is computed."""
    targets = functional.adaptive_avg_pool2d(trunks[:, None], logits.shape[-1])[:, 0]
    errors = (
        (_compute_moments(logits.sigmoid()) - _compute_moments(targets)).abs().sum(dim=1).mean()
    )
    return functional.binary_cross_entropy_with_logits(logits, targets) + _MOMENTS_WEIGHT * errors


def _compute_moments(masks: Tensor) -> Tensor:
    weights = masks.flatten(1) / (masks.sum(dim=(1, 2))[:, None] + 1e-3)
    centers = _compute_cell_centers(masks.shape[-1]).to(masks)
    offsets = centers - (means := weights @ centers)[:, None]
    covariance = torch.einsum("bc,bci,bcj->bij", weights, offsets, offsets)
    return torch.cat([means, 2 * covariance.flatten(1)], dim=1)


def _compute_cell_centers(side: int) -> Tensor:
    """The middle of each cell, row by row, in a crop whose side is 1."""
    steps = (torch.arange(side) + 0.5) / side
    return torch.cartesian_prod(steps, steps)
