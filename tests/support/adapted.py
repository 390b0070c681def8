"""A model switch without the training: the starter, filed as an adapted model."""

import shutil
from contextlib import closing

from herdsight.app.data_directory import get_adapted_model_name
from herdsight.app.inference.recognizer import Recognizer
from herdsight_gallery.reid.adaptations import Adaptation
from herdsight_models.model_directory import STARTER, ModelDirectory
from herdsight_models.runtime.model_cache import ModelCache


def activate_copied_model(context, embedded=False):
    """`embedded`: with the gallery's vectors made beforehand, as adapting leaves it."""
    job = context.registry.jobs.add_job("adapt")
    model_directory = ModelDirectory(
        shutil.copytree(STARTER, context.models.local_directory / get_adapted_model_name(job.id))
    )
    spec = model_directory.read_spec()
    # A slightly other input, so that its vectors are its own.
    shifted = spec.preprocessing.model_copy(update={"mean": (0.48, 0.45, 0.4 + job.id / 1e5)})
    model_directory.write_spec(
        spec.model_copy(update={"name": model_directory.path.name, "preprocessing": shifted})
    )
    plan = ModelCache(context.settings.cache).get_selected_engine(
        model_directory.onnx_path, "embedder", context.settings.runtime
    )
    shutil.copytree(plan.directory, model_directory.path / plan.directory.name)
    adaptation = Adaptation(job.id, model_directory.compute_fingerprint(), frozenset(), {})
    if embedded:
        new = Recognizer(model_directory, context.registry, context.settings, adaptation)
        with closing(new.index_manager):
            new.index_manager.wait_until_indexed()
    context.models.publish_model(model_directory.path.name)
    context.registry.adaptations.activate_adaptation(adaptation)
    return model_directory.path.name
