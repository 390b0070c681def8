"""The protocols on cropped photos. Each scores one model once, with one seed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from herdsight.evaluation.embedding import is_infrared_sample
from herdsight.evaluation.evaluated_models import EvaluatedModel
from herdsight.evaluation.retrieval import Metrics, compute_retrieval_metrics
from herdsight.evaluation.trial import Trial
from herdsight.records.datasets import filter_split
from herdsight_gallery.reid.metrics import Outcome, compute_balanced_accuracies, compute_rates
from herdsight_models.datasets import DatasetError, Sample

_KNOWN_FRACTION = 36 / 46


@dataclass(frozen=True)
class ProtocolRun:
    metrics: Metrics
    trial: Trial  # plotted in the report


@dataclass(frozen=True)
class EvaluationProtocol:
    run: Callable[[list[Sample], EvaluatedModel, int], ProtocolRun]
    is_stochastic: bool = False
    has_training_phase: bool = False


def run_five_photo(samples: list[Sample], model: EvaluatedModel, seed: int) -> ProtocolRun:
    rng, train = np.random.default_rng(seed), filter_split(samples, "train")
    animals = sorted({sample.identity for sample in train})
    gallery = []
    for animal in rng.permutation(animals)[: round(len(animals) * _KNOWN_FRACTION)]:
        animal_samples = [sample for sample in train if sample.identity == animal]
        gallery += [animal_samples[index] for index in rng.permutation(len(animal_samples))[:5]]
    trial = Trial(model.create_embedder([], seed), gallery, filter_split(samples, "test"))
    metrics = compute_naming_rates(trial.outcomes) | compute_balanced_accuracies(trial.outcomes)
    return ProtocolRun(_filter_reportable(metrics, model), trial)


def run_later_day(samples: list[Sample], model: EvaluatedModel, seed: int) -> ProtocolRun:
    queries = filter_split(samples, "query") + [
        sample for sample in samples if sample.get_column("split") == "stranger"
    ]
    trial = Trial(model.create_embedder([], seed), filter_split(samples, "enroll"), queries)
    metrics = compute_naming_rates(trial.outcomes) | compute_balanced_accuracies(trial.outcomes)
    infrared = np.array([is_infrared_sample(sample) for sample in queries])
    for lighting, mask in (("colour", ~infrared), ("infrared", infrared)):
        rates = compute_naming_rates(list(compress(trial.outcomes, mask)))
        metrics |= {f"{key}, {lighting}": value for key, value in rates.items()}
    return ProtocolRun(_filter_reportable(metrics, model), trial)


def run_paper(samples: list[Sample], model: EvaluatedModel, seed: int) -> ProtocolRun:
    train, test = filter_split(samples, "train"), filter_split(samples, "test")
    folds = sorted({sample.get_column("fold") for sample in train})
    if len(folds) < 2:
        raise DatasetError("the paper protocol needs a 'fold' column that divides the animals")
    scores = []
    for fold in folds:
        training_set = [sample for sample in train if sample.get_column("fold") == fold]
        trial = Trial(
            model.create_embedder(training_set, seed), train, test, projection_samples=training_set
        )
        is_correct = trial.predict_knn(5) == trial.query_ids
        unseen = [index for index, sample in enumerate(test) if sample.get_column("fold") != fold]
        scores.append(
            (
                is_correct.mean(),
                is_correct[unseen].mean(),
                compute_retrieval_metrics(trial, unseen)["MAP@R"],
            )
        )
    names = ("5-NN accuracy", "5-NN accuracy, unseen", "MAP@R, unseen")
    return ProtocolRun(dict(zip(names, np.mean(scores, axis=0).tolist(), strict=True)), trial)


def run_wildlife(samples: list[Sample], model: EvaluatedModel, seed: int) -> ProtocolRun:
    train, test = filter_split(samples, "train"), filter_split(samples, "test")
    is_self = np.eye(len(test), dtype=bool)
    trial = Trial(model.create_embedder(train, seed), test, test, is_self, projection_samples=train)
    metrics = compute_retrieval_metrics(trial)
    if any(sample.get_column("encounter") for sample in test):
        encounters = np.array([sample.get_column("encounter") for sample in test])
        is_same_encounter = is_self | ((encounters[:, None] == encounters) & (encounters != ""))
        cross_encounter = compute_retrieval_metrics(
            replace(trial, excluded_pairs=is_same_encounter)
        )
        metrics |= {f"{key}, other encounters": value for key, value in cross_encounter.items()}
    return ProtocolRun(metrics, trial)


def compute_naming_rates(outcomes: Sequence[Outcome]) -> Metrics:
    """Return the rates, keyed by their display names."""
    return {
        key.replace("_1", "-1").replace("_", " "): value
        for key, value in compute_rates(outcomes).items()
    }


def _filter_reportable(metrics: Metrics, model: EvaluatedModel) -> Metrics:
    return {
        key: value
        for key, value in metrics.items()
        if model.has_thresholds or key.startswith("top-1")
    }


PROTOCOLS = {
    "five-photo": EvaluationProtocol(run_five_photo, is_stochastic=True),
    "later-day": EvaluationProtocol(run_later_day),
    "paper": EvaluationProtocol(run_paper, has_training_phase=True),
    "wildlife": EvaluationProtocol(run_wildlife, has_training_phase=True),
}
