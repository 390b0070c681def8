"""Runs a protocol for every model, with confidence intervals and t-tests."""

import logging
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from pydantic import BaseModel
from scipy import stats

from herdsight.evaluation.evaluated_models import EvaluatedModel, create_pixel_baseline
from herdsight.evaluation.protocols import EvaluationProtocol
from herdsight.evaluation.trial import Trial
from herdsight_models.datasets import Sample
from herdsight_models.embedding.embedding_cache import EmbeddingCache
from herdsight_models.errors import ModelError

_NEAR_DUPLICATE_CORRELATION = 0.95  # correlation of 32×32 thumbnails
_LOWER_IS_BETTER = ("named wrong", "strangers named")

log = logging.getLogger(__name__)


class Estimate(BaseModel):
    mean: float
    interval: float | None  # half the width of the 95% interval; None after a single run
    p_against_best: float | None  # two-sided t-test, paired by seed; None for the best itself
    runs: list[float]

    def __str__(self) -> str:
        interval = f" ± {100 * self.interval:.1f}" if self.interval is not None else ""
        return f"{100 * self.mean:.1f}{interval}"


class ModelResult(BaseModel):
    name: str
    figures: dict[str, Estimate]


class EvaluationSummary(BaseModel):
    protocol: str
    data: str
    warnings: list[str]
    results: list[ModelResult]

    @property
    def figure_names(self) -> list[str]:
        return list(dict.fromkeys(name for result in self.results for name in result.figures))


@dataclass(frozen=True)
class Comparison:
    results: list[ModelResult]
    trials: list[Trial]  # the first of each model
    warnings: list[str]


def compare_models(
    protocol: EvaluationProtocol,
    samples: list[Sample],
    models: Sequence[EvaluatedModel],
    runs: int,
    cache: EmbeddingCache,
) -> Comparison:
    if not protocol.has_training_phase and any(model.is_trainable for model in models):
        raise ModelError("this protocol scores finished models: train first, then give --model")
    scores: list[dict[str, list[float]]] = []
    trials = []
    for model in models:
        scores.append({})
        run_count = runs if protocol.is_stochastic or model.is_trainable else 1
        for seed in range(run_count):
            log.info("%s: run %d of %d", model.name, seed + 1, run_count)
            run = protocol.run(samples, model, seed)
            trials += [run.trial] if seed == 0 else []
            for metric, value in run.metrics.items():
                scores[-1].setdefault(metric, []).append(value)
    results = [
        ModelResult(
            name=model.name,
            figures={
                metric: estimate_mean(values, _find_best_scores(metric, scores))
                for metric, values in model_scores.items()
            },
        )
        for model, model_scores in zip(models, scores, strict=True)
    ]
    return Comparison(results, trials, _list_leakage_warnings(trials[0], cache))


def estimate_mean(values: list[float], best: list[float]) -> Estimate:
    interval = p_value = None
    if len(values) > 1:
        interval = float(stats.sem(values) * stats.t.ppf(0.975, len(values) - 1))
    is_paired = len(values) == len(best) or 1 in (len(values), len(best))
    if values is not best and is_paired and len(differences := np.subtract(values, best)) > 1:
        with warnings.catch_warnings(action="ignore"):  # runs that all agree have no variance
            p_value = float(np.nan_to_num(stats.ttest_1samp(differences, 0).pvalue, nan=1))
    return Estimate(
        mean=float(np.mean(values)), interval=interval, p_against_best=p_value, runs=values
    )


def _find_best_scores(metric: str, scores: list[dict[str, list[float]]]) -> list[float]:
    sign = -1 if metric.startswith(_LOWER_IS_BETTER) else 1
    candidates = (model_scores[metric] for model_scores in scores if metric in model_scores)
    return max(candidates, key=lambda values: sign * float(np.mean(values)))


def _list_leakage_warnings(trial: Trial, cache: EmbeddingCache) -> list[str]:
    pixel_trial, queries = (
        replace(trial, model=create_pixel_baseline(cache).create_embedder([], 0)),
        trial.queries,
    )
    duplicate_count = sum(
        pixel_trial.compute_similarities(index).max() >= _NEAR_DUPLICATE_CORRELATION
        for index in range(len(queries))
    )
    if not duplicate_count:
        return []
    return [
        f"{duplicate_count} of {len(queries)} queries have a near-duplicate in the gallery. "
        "Where the raw-pixel baseline scores well, the split flatters every model."
    ]
