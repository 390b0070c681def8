"""Match results, and the open-set acceptance test."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

_MIN_TENTATIVE_PROBABILITY = 0.5


class RejectionReason(StrEnum):
    """Why a match was not accepted."""

    EMPTY_GALLERY = "empty_gallery"
    POOR_CROP = "poor_crop"
    NO_MATCH = "no_match"
    LOOK_ALIKE = "look_alike"
    CONTESTED = "contested"
    CROPS_DISAGREE = "crops_disagree"
    LEARNING = "learning"


@dataclass(frozen=True)
class Candidate:
    animal_id: int
    similarity: float
    photo_id: int | None = None  # the animal's nearest gallery photo
    probability: float = 0


@dataclass(frozen=True)
class MatchResult:
    candidates: Sequence[Candidate]  # best first
    reason: RejectionReason | None = None  # None: the first candidate is accepted

    @property
    def animal_id(self) -> int | None:
        return None if self.reason else self.nearest_id

    @property
    def nearest_id(self) -> int | None:
        return self.candidates[0].animal_id if self.candidates else None

    @property
    def tentative_identity(self) -> Candidate | None:
        """The first candidate, if it was rejected but its probability exceeds one half."""
        is_below_threshold = self.reason in (
            RejectionReason.NO_MATCH,
            RejectionReason.LOOK_ALIKE,
            RejectionReason.POOR_CROP,
        )
        first = self.candidates[0] if is_below_threshold else None
        return first if first and first.probability > _MIN_TENTATIVE_PROBABILITY else None

    @property
    def similarity(self) -> float:
        return self.candidates[0].similarity if self.candidates else 0.0

    @property
    def runner_up(self) -> float:
        """The second candidate's similarity, or 0 (orthogonal) if there is none."""
        return self.candidates[1].similarity if len(self.candidates) > 1 else 0.0

    @property
    def margin(self) -> float:
        return self.similarity - self.runner_up

    def compute_confidence(self, typical_runner_up: float) -> float:
        """Return similarity plus margin, with the runner-up no lower than `typical_runner_up`."""
        return 2 * self.similarity - max(self.runner_up, typical_runner_up)


@dataclass(frozen=True)
class AcceptanceThresholds:
    min_similarity: float
    min_margin: float
    min_confidence: float = 0  # similarity plus margin

    @property
    def typical_runner_up(self) -> float:
        """The runner-up similarity at which `min_similarity` and `min_confidence` coincide."""
        return 2 * self.min_similarity - self.min_confidence

    def with_offset(self, offset: float) -> AcceptanceThresholds:
        return replace(
            self,
            min_similarity=self.min_similarity + offset / 2,
            min_confidence=self.min_confidence + offset,
        )

    def get_rejection_reason(self, match: MatchResult, weight: float = 1) -> RejectionReason | None:
        """Return None to accept. A crop quality `weight` below 1 raises the thresholds."""
        if not match.candidates:
            return RejectionReason.EMPTY_GALLERY
        if weight <= 0:
            return RejectionReason.POOR_CROP
        if match.similarity < self.min_similarity:
            return RejectionReason.NO_MATCH
        if match.margin < max(self.min_margin, 1e-9):
            return RejectionReason.LOOK_ALIKE
        if match.similarity + match.margin < self.min_confidence:
            return RejectionReason.LOOK_ALIKE
        quality_penalty = (1 - weight) * (1 - self.min_similarity) / 4
        similarity = match.similarity - quality_penalty
        if similarity < self.min_similarity or similarity + match.margin < self.min_confidence:
            return RejectionReason.POOR_CROP
        return None

    def enforce_unique_identities(self, matches: Sequence[MatchResult]) -> list[MatchResult]:
        """Accept each identity for at most one of the simultaneous `matches`: the clear best."""

        def is_uncontested(index: int, claim: MatchResult) -> bool:
            return claim.animal_id is None or all(
                claim.similarity - competitor.similarity > max(self.min_margin, 0)
                for other_index, competitor in enumerate(matches)
                if other_index != index and competitor.animal_id == claim.animal_id
            )

        return [
            claim
            if is_uncontested(index, claim)
            else replace(claim, reason=RejectionReason.CONTESTED)
            for index, claim in enumerate(matches)
        ]
