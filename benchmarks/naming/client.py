"""Enrolls and identifies over HTTP, and scores the responses."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from herdsight_gallery.reid.metrics import Outcome, compute_calibration_error, compute_rates
from herdsight_models.datasets import Sample
from tests.support.service import Service, get_tag

FIGURES = [
    "top_1",
    "named_right",
    "named_wrong",
    "strangers_named",
    "right_at_1%_of_strangers",
    "calibration_error",
]


def enroll_samples(service: Service, photos: Sequence[Sample]) -> None:
    for sample in photos:
        dated = {"taken_at": sample.taken_at.isoformat()} if sample.taken_at else {}
        service.try_enroll(sample.identity, sample.path.read_bytes(), cropped=True, **dated)
    service.wait_until_indexed(600)


def identify_samples(service: Service, photos: Sequence[Sample]) -> list[Outcome]:
    answers = (service.identify(sample.path.read_bytes(), cropped=True)[0] for sample in photos)
    return _to_outcomes(service, photos, list(answers))


def identify_votes(service: Service, visits: Sequence[Sequence[Sample]]) -> list[Outcome]:
    answers = [
        service.vote(*(sample.path.read_bytes() for sample in item), cropped=True)
        for item in visits
    ]
    return _to_outcomes(service, [item[0] for item in visits], answers)


def compute_figures(outcomes: Sequence[Outcome]) -> dict[str, float]:
    """In percent. The threshold for 1% of strangers is set afterwards, on `probability`."""
    figures = compute_rates(outcomes) | {"calibration_error": compute_calibration_error(outcomes)}
    if strangers := [item.probability for item in outcomes if item.is_impostor]:
        min_probability = np.quantile(strangers, 0.99, method="inverted_cdf")
        is_accepted = [
            item.is_correct and item.probability > min_probability
            for item in outcomes
            if not item.is_impostor
        ]
        figures["right_at_1%_of_strangers"] = float(np.mean(is_accepted))
    return {name: 100 * value for name, value in figures.items()}


def _to_outcomes(
    service: Service, photos: Sequence[Sample], answers: Sequence[Any]
) -> list[Outcome]:
    known = {animal["tag"] for animal in service.list_items("/gallery", left=False)}
    return [
        Outcome(
            sample.identity,
            sample.identity not in known,
            answer["candidates"][0]["tag"] == sample.identity,
            get_tag(answer) is not None,
            answer["candidates"][0]["probability"],
        )
        for sample, answer in zip(photos, answers, strict=True)
    ]
