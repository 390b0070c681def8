"""What the tuned path costs in accuracy: each model in float32, and as this machine serves it."""

from collections.abc import Sequence

from benchmarks.detectors import FARM
from benchmarks.tables import print_table
from herdsight.app.inference.detectors import DetectorRegistry
from herdsight.app.inference.embedding_model import EmbeddingModel, build_model_traits
from herdsight.app.settings import load_settings
from herdsight.evaluation.embedding import wrap_finished_model
from herdsight.evaluation.trial import Trial
from herdsight_gallery.reid.metrics import compute_rates
from herdsight_models.datasets import Sample
from herdsight_models.detection.metrics import evaluate_ap50
from herdsight_models.embedding.embedder import Embedder
from herdsight_models.embedding.embedding_cache import EmbeddingCache
from herdsight_models.model_directory import STARTER, ModelDirectory
from herdsight_models.runtime.model_cache import ModelCache
from herdsight_models.training.frames import load_image_and_boxes, split_frames
from herdsight_models.training.labels.reading import read_frames
from tests.support.data import DATA, load_samples, load_samples_by_animal

SETTINGS = load_settings(data=FARM, detector="detr")


def top_1(embedder: Embedder, gallery: Sequence[Sample], asked: Sequence[Sample]) -> str:
    model = EmbeddingModel(
        embedder, build_model_traits(embedder.spec, ModelDirectory(STARTER).read_background())
    )
    trial = Trial(
        wrap_finished_model(model, EmbeddingCache(SETTINGS.cache / "vectors")), gallery, asked
    )
    return f"{100 * compute_rates(trial.outcomes)['top_1']:.1f}"


if __name__ == "__main__":
    models, runtime, rows = ModelCache(SETTINGS.cache), SETTINGS.runtime, []
    starter = models.get_embedder("starter")
    tuned = models.get_selected_engine(starter.onnx_path, "embedder", runtime)
    five_each = [
        s
        for hers in load_samples_by_animal("opencows2020", "train").values()
        for s in hers[::4][:5]
    ]
    for name, *trial in (
        (
            "later-day",
            load_samples("holstein-faces", "enroll"),
            load_samples("holstein-faces", "query"),
        ),
        ("opencows2020", five_each, load_samples("opencows2020", "test")),
    ):
        scores = (top_1(Embedder.open(starter, runtime, way), *trial) for way in (None, tuned))
        rows.append([f"starter, top-1 on {name}", *scores, tuned.plan.chosen])
    ways = [DetectorRegistry(SETTINGS.model_copy(update={"tune": tune})) for tune in (False, True)]
    tests = {name: split_frames(read_frames(DATA / name))[1] for name in ("coco-cows", "pen")}
    for name, frames in tests.items():
        scores = (
            f"{evaluate_ap50(way.default, map(load_image_and_boxes, frames)):.3f}" for way in ways
        )
        chosen = models.get_selected_engine(
            models.get_detector("detr"), "detector", runtime
        ).plan.chosen
        rows.append([f"DETR, AP50 on {name}", *scores, chosen])
    print_table("quantising", ["", "float32", "as served", "which is"], rows)
