"""On a GPU: serving compared with the CPU's results, and the paper's full recipe.

Arguments select the parts: `serving`, `losses`, or `losses=arcface,softtriple` for a subset. An
argument such as `epochs=2` overrides the recipe. Without a GPU, it runs on the CPU.
"""

import statistics
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.evaluating import RUNS_DIRECTORY, evaluate_models
from benchmarks.naming.protocols import sample_five_photo
from benchmarks.tables import print_table
from herdsight.app.inference.detectors import DetectorRegistry
from herdsight.app.inference.embedding_model import EmbeddingModel, build_model_traits
from herdsight.app.settings import Settings, load_settings
from herdsight.evaluation.embedding import wrap_finished_model
from herdsight.evaluation.trial import Trial
from herdsight_gallery.reid.calibrated_index import IndexFitter
from herdsight_models.detection.metrics import evaluate_ap50
from herdsight_models.embedding.embedder import Embedder
from herdsight_models.embedding.embedding_cache import EmbeddingCache
from herdsight_models.imaging import decoding
from herdsight_models.runtime.model_cache import ModelCache
from herdsight_models.training.device import get_training_device
from tests.support.data import DATA, load_samples

LOSSES = ["multi-center-agent", "arcface", "softtriple", "triplet-hard"]
LOSSES += ["softmax-reciprocal-triplet"]
_PAPER_FRAME_MILLISECONDS, _PAPER_CROP_MILLISECONDS = 8.9, 21.1  # the paper's, on a 2080 Ti


def measure_median_milliseconds[Item](
    function: Callable[[Item], object], items: Iterable[Item]
) -> str:
    times = []
    for item in items:
        started_at = time.perf_counter()
        function(item)
        times.append(time.perf_counter() - started_at)
    return f"{1000 * statistics.median(times):.1f}"


def measure_detection(settings: Settings, reference_settings: Settings) -> list[object]:
    detectors, reference = DetectorRegistry(settings), DetectorRegistry(reference_settings).default
    frames = [decoding.load_photo(sample.path).image for sample in load_samples("pen", "query")]
    cases = [(frame, [detection.box for detection in reference.detect(frame)]) for frame in frames]
    name = detectors.default_name
    plan = (
        ModelCache(settings.cache)
        .get_selected_engine(detectors.get_model_path(name), "detector", settings.runtime)
        .plan
    )
    return [
        f"a frame, {Path(name).name}",
        plan.chosen,
        f"AP50 {evaluate_ap50(detectors.default, cases):.3f}",
        measure_median_milliseconds(detectors.default.detect, frames),
        _PAPER_FRAME_MILLISECONDS,
    ]


def measure_naming(settings: Settings, reference_settings: Settings) -> list[object]:
    cache, protocol = ModelCache(settings.cache), sample_five_photo(0)
    directory = cache.get_embedder(settings.model)
    engine = cache.get_selected_engine(directory.onnx_path, "embedder", settings.runtime)
    traits = build_model_traits(directory.read_spec(), directory.read_background())
    model = EmbeddingModel(Embedder.open(directory, settings.runtime, engine), traits)
    reference = EmbeddingModel(Embedder.open(directory, reference_settings.runtime), traits)
    with TemporaryDirectory() as temporary:
        trials = [
            Trial(
                wrap_finished_model(item, EmbeddingCache(Path(temporary, name))),
                protocol.gallery,
                protocol.queries,
            )
            for name, item in (("served", model), ("exact", reference))
        ]
        animal_ids, reference_ids = ([item.animal_id for item in trial.matches] for trial in trials)
        classifier = (
            IndexFitter(traits)
            .fit_index(trials[0].model.embed_samples(protocol.gallery))
            .create_classifier()
        )
    crops = [sample.load_image() for sample in protocol.queries]
    return [
        "a cow, embedded and named",
        engine.plan.chosen,
        f"{np.equal(animal_ids, reference_ids).sum()} of {len(animal_ids)} answers",
        measure_median_milliseconds(
            lambda crop: classifier.classify_embeddings(model.embed_crops([crop])), crops
        ),
        _PAPER_CROP_MILLISECONDS,
    ]


def measure_serving() -> None:
    settings = load_settings(data=RUNS_DIRECTORY / "gpu", device=get_training_device().type)
    reference_settings = settings.model_copy(update={"device": "cpu", "tune": False})
    header = ["", "Runs as", "Against float32 on the CPU", "Milliseconds", "The paper's"]
    print_table(
        f"serving on {settings.device}",
        header,
        (measure(settings, reference_settings) for measure in (measure_naming, measure_detection)),
    )


if __name__ == "__main__":
    overrides = dict(argument.partition("=")[::2] for argument in sys.argv[1:])
    parts = {name: overrides.pop(name) for name in ("serving", "losses") if name in overrides}
    if "serving" in parts or not parts:
        measure_serving()
    if "losses" in parts or not parts:
        changes = " ".join(f"{key}={value}" for key, value in overrides.items())
        losses = parts["losses"].split(",") if parts.get("losses") else LOSSES
        recipes = [f"opencows2020 loss={loss} {changes}".strip() for loss in losses]
        evaluate_models("gpu-losses", "paper", DATA / "opencows2020", recipes=recipes, runs=1)
