"""The adaptation job: fine-tunes the starter on the gallery, and activates it if it is better."""

import copy
import shutil
import time
from collections.abc import Callable, Collection
from contextlib import closing
from dataclasses import replace

import numpy as np

from herdsight.app.container import AppContext
from herdsight.app.data_directory import fsync_paths, get_adapted_model_name
from herdsight.app.inference.recognizer import Recognizer
from herdsight.app.inference.training_set import ProjectedTrainingSet, build_training_set
from herdsight_gallery.reid.adaptations import Adaptation
from herdsight_gallery.reid.calibrated_index import CalibratedIndex
from herdsight_gallery.reid.gallery_photo import PhotosByAnimal
from herdsight_gallery.reid.holdout import HoldoutSplit, split_holdout
from herdsight_gallery.reid.model_comparison import (
    compute_held_out_metrics,
    estimate_trained_offset,
    is_improvement,
)
from herdsight_models.datasets import Sample
from herdsight_models.embedding.embedding_cache import EmbeddingCache
from herdsight_models.model_directory import ModelDirectory
from herdsight_models.runtime.model_cache import ModelCache
from herdsight_models.training.embedder.recipe import load_recipe
from herdsight_models.training.embedder.trainer import Trainer
from herdsight_models.training.loop import fit_module

_STEPS_PER_PHOTO = 0.5
_TIMED_STEPS = 3

Progress = Callable[[float], None]


def adapt_model(context: AppContext, job_id: int) -> None:
    registry, settings, serving = context.registry, context.settings, context.get_recognizer()
    _remove_unused_models(context)

    def start_stage(name: str, start: float, end: float) -> Progress:
        registry.jobs.report_progress(job_id, name, start)
        return lambda fraction: registry.jobs.report_progress(
            job_id, name, start + fraction * (end - start)
        )

    start_stage("reading the gallery", 0, 0.05)
    models = ModelCache(settings.cache)
    starter = (
        Recognizer(models.get_embedder("starter"), registry, settings)
        if serving.adaptation
        else serving
    )
    current, untuned = _finish_indexing(serving), _finish_indexing(starter)
    split = split_holdout(
        untuned.index.herd, serving.adaptation.training_set if serving.adaptation else ()
    )

    trainer = Trainer(load_recipe("adapt"), models, EmbeddingCache(settings.cache / "vectors"))
    photos = _build_training_set(context, starter, untuned.index.herd, split.training_set)
    steps = _fine_tune(
        trainer, photos, settings.adapt_minutes, start_stage("learning the herd", 0.05, 0.85)
    )

    start_stage("embedding the gallery", 0.85, 1)
    directory = ModelDirectory(context.models.local_directory / get_adapted_model_name(job_id))
    trainer.export_model(directory, photos.samples[:4])
    _write_model_spec(trainer, directory, split, steps, trained_offset=0)
    adaptation = Adaptation(job_id, directory.compute_fingerprint(), split.training_set, {})
    with closing(
        Recognizer(directory, registry, settings, adaptation).index_manager
    ) as index_manager:
        index_manager.wait_until_indexed()
        tuned = index_manager.get_calibrated_index()
    offset = estimate_trained_offset(untuned, tuned, split.unseen)
    fitter = replace(
        index_manager.fitter, model=replace(index_manager.fitter.model, trained_offset=offset)
    )
    before = compute_held_out_metrics(current.index.herd, serving.index_manager.fitter, split)
    after = compute_held_out_metrics(tuned.index.herd, fitter, split)
    kept = is_improvement(before, after, fitter.rates)
    adaptation.report.update(
        kept=kept,
        steps=steps,
        photos=len(split.training_set),
        test_photos=len(split.tests),
        before=before,
        after=after,
    )
    if not kept:
        shutil.rmtree(directory.path)
        registry.jobs.complete_job(job_id, adaptation.report)
        return
    _write_model_spec(trainer, directory, split, steps, offset)
    fsync_paths(*directory.path.iterdir(), directory.path, directory.path.parent)
    context.models.publish_model(directory.path.name)
    registry.adaptations.activate_adaptation(adaptation)


def _finish_indexing(recognizer: Recognizer) -> CalibratedIndex:
    """Also stop the index manager, so that no refit competes with the training."""
    with closing(recognizer.index_manager) as index_manager:
        index_manager.wait_until_indexed()
        return index_manager.get_calibrated_index()


def _build_training_set(
    context: AppContext, starter: Recognizer, herd: PhotosByAnimal, photo_ids: Collection[int]
) -> ProjectedTrainingSet:
    files = {
        photo.id: Sample("", photo.path, photo.box)
        for photo in context.registry.photos.list_photos()
        if photo.id in photo_ids
    }
    filtered = {
        animal: [photo for photo in photos_of_animal if photo.id in files]
        for animal, photos_of_animal in herd.items()
    }
    assert starter.traits.background is not None
    training_herd = {
        animal: photos_of_animal
        for animal, photos_of_animal in filtered.items()
        if photos_of_animal
    }
    return build_training_set(training_herd, files, starter.embedder, starter.traits.background)


def _fine_tune(
    trainer: Trainer, photos: ProjectedTrainingSet, minutes: float, progress: Progress
) -> int:
    """Return the step count, which a few timed steps on a copy limit to `minutes`."""
    projection, step_times = photos.head, list[float]()
    module, batches = trainer.create_training_setup(photos.samples, _TIMED_STEPS, projection)
    trial_module = copy.deepcopy(module)
    fit_module(
        trial_module,
        batches,
        trainer.recipe,
        _TIMED_STEPS,
        None,
        lambda _: step_times.append(time.monotonic()),
    )
    max_steps = int(60 * minutes / np.diff(step_times).mean())
    steps = max(min(round(_STEPS_PER_PHOTO * len(photos.samples)), max_steps), 1)
    trainer.train_on_photos(
        photos.samples, steps, projection, on_step=lambda step: progress(step / steps)
    )
    return steps


def _write_model_spec(
    trainer: Trainer,
    directory: ModelDirectory,
    split: HoldoutSplit,
    steps: int,
    trained_offset: float,
) -> None:
    limits = trainer.spec.limits.model_copy(update={"trained_offset": trained_offset})
    changes = {"name": directory.path.name, "limits": limits, "knows_real_animals": True}
    directory.write_spec(trainer.spec.model_copy(update=changes))
    directory.card_path.write_text(
        f"# {directory.path.name}\n\n"
        f"The starter model, adapted to {len(split.training_set)} photos in {steps} steps. "
        "`GET /model` has its figures on held-out photos.\n",
        encoding="utf-8",
    )


def _remove_unused_models(context: AppContext) -> None:
    """Delete the files and embeddings of every model that is no longer registered."""
    kept = {
        get_adapted_model_name(adaptation.id)
        for adaptation in context.registry.adaptations.list_adaptations()
    }
    local = {path.name for path in context.models.local_directory.glob("adapted-*")}
    for name in local.union(context.models.list_names()) - kept:
        context.models.remove_model(name)
    starter = ModelCache(context.settings.cache).get_embedder("starter")
    context.registry.adaptations.delete_stale_embeddings(but=starter.compute_fingerprint())
