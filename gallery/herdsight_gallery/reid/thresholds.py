"""Calibrated thresholds for color and infrared, and match probabilities."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, softmax

from herdsight_gallery.reid.acceptance import AcceptanceThresholds, MatchResult
from herdsight_gallery.reid.search import SearchResult

DEFAULT_DIVERSITY = 0.6  # of five photos from one day


@dataclass(frozen=True)
class ProbabilityCalibration:
    """P(enrolled) is logistic in the confidence, and a softmax divides it among the candidates."""

    typical_runner_up: float
    midpoint: float  # the confidence at which P(enrolled) is one half
    scale: float = 0.08
    temperature: float = 0.025

    def compute_probabilities(self, match: MatchResult, bonus: float = 0) -> list[float]:
        enrolled_probability = expit(
            (match.compute_confidence(self.typical_runner_up) + bonus - self.midpoint) / self.scale
        )
        similarities = np.array([candidate.similarity for candidate in match.candidates])
        return (enrolled_probability * softmax(similarities / self.temperature)).tolist()


@dataclass(frozen=True)
class CalibratedThresholds:
    color: AcceptanceThresholds
    infrared: AcceptanceThresholds
    probability_calibration: ProbabilityCalibration
    vote_gain: float = 0  # reduction of the confidence threshold at `DEFAULT_DIVERSITY`

    def get_thresholds(self, infrared: bool, diversity: float = 0) -> AcceptanceThresholds:
        return (self.infrared if infrared else self.color).with_offset(
            -self._compute_vote_bonus(diversity)
        )

    def classify_result(
        self, search_result: SearchResult, infrared: bool = False, weight: float = 1
    ) -> MatchResult:
        match = search_result.match
        reason = self.get_thresholds(infrared, search_result.diversity).get_rejection_reason(
            match, weight
        )
        if not match.candidates:
            return MatchResult((), reason)
        probabilities = self.probability_calibration.compute_probabilities(
            match, self._compute_vote_bonus(search_result.diversity)
        )
        candidates = [
            replace(candidate, probability=probability if weight > 0 else 0)
            for candidate, probability in zip(match.candidates, probabilities, strict=True)
        ]
        return MatchResult(candidates, reason)

    def _compute_vote_bonus(self, diversity: float) -> float:
        """Capped at `DEFAULT_DIVERSITY`, since very different crops may show two animals."""
        return self.vote_gain * min(diversity / DEFAULT_DIVERSITY, 1) ** 2
