"""The calibration on herds of every size, from validation rows alone.

This is where its form and a model's prior are chosen. An argument names another model.
"""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from benchmarks.naming.protocols import get_side_view_validation_cows, load_side_views
from benchmarks.tables import print_table
from herdsight.app.settings import load_settings
from herdsight.evaluation.embedding import SampleEmbedder
from herdsight.evaluation.evaluated_models import load_finished_model
from herdsight_gallery.reid.calibrated_index import CalibratedIndex, IndexFitter
from herdsight_gallery.reid.calibration import compute_outcomes
from herdsight_gallery.reid.cross_validation import ProbeResult, probe_animal
from herdsight_gallery.reid.gallery_photo import PhotosByAnimal, group_by_animal
from herdsight_gallery.reid.metrics import compute_rates
from herdsight_gallery.reid.search import CandidateSearch
from herdsight_models.datasets import Sample
from herdsight_models.embedding.embedding_cache import EmbeddingCache
from herdsight_models.runtime.model_cache import ModelCache
from tests.support.data import load_samples, load_samples_by_animal

DRAW_COUNTS = {1: 8, 2: 10, 5: 12, 12: 8, 20: 5, 32: 5}  # by herd size
_QUERIES_PER_ANIMAL, _IMPOSTOR_COUNT = 5, 24


@dataclass(frozen=True)
class ValidationSet:
    gallery: PhotosByAnimal
    queries: PhotosByAnimal  # including animals that can only be impostors

    @classmethod
    def from_samples(
        cls, model: SampleEmbedder, samples: Sequence[Sample], is_query: Callable[[Sample], bool]
    ) -> ValidationSet:
        photos = [photo for herd in model.embed_samples(samples).values() for photo in herd]
        return cls(
            group_by_animal(photo for photo in photos if not is_query(samples[photo.id])),
            group_by_animal(photo for photo in photos if is_query(samples[photo.id])),
        )


def split_last_day(model: SampleEmbedder, samples: Sequence[Sample]) -> ValidationSet:
    last_days = {s.identity: s.taken_at for s in sorted(samples, key=lambda s: s.taken_at)}
    return ValidationSet.from_samples(model, samples, lambda s: s.taken_at == last_days[s.identity])


def load_faces(model: SampleEmbedder) -> ValidationSet:
    return split_last_day(model, load_samples("holstein-faces", "enroll"))


def load_side(model: SampleEmbedder) -> ValidationSet:
    protocol, cows = load_side_views(), get_side_view_validation_cows()
    samples = protocol.gallery + protocol.queries
    return split_last_day(model, [sample for sample in samples if sample.identity in cows])


def load_wall(model: SampleEmbedder) -> ValidationSet:
    """The gallery is from before 10:00, and the queries from 11:00 to 15:00."""
    hours = [(sample, int(sample.get_column("time")[:2])) for sample in load_samples("wall-crops")]
    samples = [sample for sample, hour in hours if hour < 15 and hour != 10]
    return ValidationSet.from_samples(model, samples, lambda s: s.get_column("time") >= "11")


def load_five_photos(model: SampleEmbedder) -> ValidationSet:
    rng, gallery, queries = np.random.default_rng(0), list[Sample](), list[Sample]()
    for samples in load_samples_by_animal("opencows2020", "train").values():
        if len(samples) > 7:
            rows = rng.permutation(len(samples))
            gallery += [samples[row] for row in rows[:5]]
            queries += [samples[row] for row in rows[5 : 5 + _QUERIES_PER_ANIMAL]]
    return ValidationSet.from_samples(model, gallery + queries, set(queries).__contains__)


def sample_herds(
    model: SampleEmbedder, validation: ValidationSet
) -> Iterator[tuple[CalibratedIndex, list[ProbeResult]]]:
    rng = np.random.default_rng(0)
    for size, count in DRAW_COUNTS.items():
        for _ in range(count if size < len(validation.gallery) else 0):
            known = rng.permutation(list(validation.gallery))[:size].tolist()
            impostors = rng.permutation(sorted(validation.queries.keys() - known))[:_IMPOSTOR_COUNT]
            herd = {cow: validation.gallery[cow] for cow in known}
            calibrated = IndexFitter(model.traits).fit_index(herd)
            search, results = CandidateSearch(calibrated.index), list[ProbeResult]()
            for photos in filter(None, map(validation.queries.get, [*known, *impostors])):
                rows = sorted(rng.permutation(len(photos))[:_QUERIES_PER_ANIMAL])
                results += probe_animal(search, [photos[row] for row in rows])
            yield calibrated, results


def open_model(name: str) -> SampleEmbedder:
    settings = load_settings()
    directory = ModelCache(settings.cache).get_embedder(name)
    cache = EmbeddingCache(settings.cache / "vectors")
    return load_finished_model(name, directory, settings.runtime, cache).create_embedder([], 0)


if __name__ == "__main__":
    model = open_model(sys.argv[1] if len(sys.argv) > 1 else "starter")
    names = ["top_1", "named_right", "named_wrong", "strangers_named"]
    for load_validation in (load_side, load_wall, load_faces, load_five_photos):
        outcomes = defaultdict(list)
        for calibrated, results in sample_herds(model, load_validation(model)):
            for result, outcome in zip(
                results, compute_outcomes(results, calibrated.thresholds), strict=True
            ):
                kind = "vote" if result.vote else "photo"
                outcomes[len(calibrated.index.herd), kind].append(outcome)
        rows = (
            [*key, *(f"{100 * compute_rates(pooled).get(name, 0):.1f}" for name in names)]
            for key, pooled in outcomes.items()
        )
        print_table(load_validation.__name__.removeprefix("load_"), ["cows", "", *names], rows)
