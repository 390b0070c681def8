"""`herdsight evaluate`: a protocol, under the service's own models, index and naming rule."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from herdsight.app.inference.detectors import DetectorRegistry
from herdsight.app.settings import Settings
from herdsight.evaluation.comparison import EvaluationSummary, compare_models
from herdsight.evaluation.evaluated_models import (
    create_pixel_baseline,
    create_trained_model,
    load_finished_model,
)
from herdsight.evaluation.pipeline import create_pipeline_protocol
from herdsight.evaluation.protocols import PROTOCOLS
from herdsight.evaluation.report import render_report
from herdsight.evaluation.training_data import load_evaluation_samples
from herdsight_models.detection.detector import Detector
from herdsight_models.embedding.embedding_cache import EmbeddingCache
from herdsight_models.runtime.model_cache import ModelCache
from herdsight_models.training.embedder.recipe import load_recipe


def run_evaluation(
    settings: Settings,
    protocol: str,
    dataset_path: Path,
    models: Sequence[str],
    recipes: Sequence[str],
    runs: int,
    output_directory: Path,
) -> EvaluationSummary:
    """A recipe is a name or a file, then any number of `key=value` changes."""
    samples = load_evaluation_samples(dataset_path)
    model_cache, embedding_cache = (
        ModelCache(settings.cache),
        EmbeddingCache(settings.cache / "vectors"),
    )
    evaluated_models = []
    for recipe in recipes:
        source, *overrides = shlex.split(recipe) or [""]
        evaluated_models.append(
            create_trained_model(
                recipe, load_recipe(source, overrides), model_cache, embedding_cache
            )
        )
    for model in models:
        evaluated_models.append(
            load_finished_model(
                model, model_cache.get_embedder(model), settings.runtime, embedding_cache
            )
        )
    evaluated_models.append(create_pixel_baseline(embedding_cache))
    evaluation_protocol = PROTOCOLS.get(protocol) or create_pipeline_protocol(
        _load_detector(settings, model_cache)
    )
    output_directory.mkdir(parents=True, exist_ok=True)

    comparison = compare_models(
        evaluation_protocol, samples, evaluated_models, runs, embedding_cache
    )
    dataset_name = (dataset_path if dataset_path.is_dir() else dataset_path.parent).resolve().name
    summary = EvaluationSummary(
        protocol=protocol,
        data=dataset_name,
        warnings=comparison.warnings,
        results=comparison.results,
    )
    (output_directory / "results.json").write_text(
        summary.model_dump_json(indent=2) + "\n", encoding="utf-8"
    )
    report = render_report(summary, comparison.trials)
    (output_directory / "report.html").write_text(report, encoding="utf-8")
    return summary


def _load_detector(settings: Settings, model_cache: ModelCache) -> Detector:
    """In float32, like the embedders here, so that figures do not depend on the machine."""
    name = settings.detector or model_cache.get_first_available_detector()
    return DetectorRegistry(settings.model_copy(update={"detector": name, "tune": False})).default
