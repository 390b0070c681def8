"""The gallery and the queries of each protocol."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
from PIL import Image

from herdsight_models.datasets import Sample
from herdsight_models.synthetic.coats import Coat
from herdsight_models.synthetic.portraits import render_crop
from herdsight_models.synthetic.viewpoints import View, Viewpoint
from tests.support.data import load_samples, load_samples_by_animal

_PHOTOS_PER_IMPOSTOR = 5
_FIRST_SIDE_VIEW_DAY = datetime(2023, 1, 1, 12, tzinfo=UTC)  # the set only numbers its days
_HELD_OUT_SEED = 20_000  # no recipe draws cows from it


@dataclass(frozen=True)
class Protocol:
    gallery: list[Sample]
    queries: list[Sample]  # strangers included


def load_later_day() -> Protocol:
    parts = (load_samples("holstein-faces", split) for split in ("enroll", "query", "stranger"))
    gallery, queries, strangers = parts
    return Protocol(gallery, queries + strangers)


def sample_small_herd_queries(cows: Collection[str], rng: np.random.Generator) -> list[Sample]:
    """All the queries of these cows, and a few of every other cow's."""
    queries, others = list[Sample](), defaultdict(list)
    for sample in load_later_day().queries:
        (queries if sample.identity in cows else others[sample.identity]).append(sample)
    for samples in others.values():
        queries += [samples[row] for row in rng.permutation(len(samples))[:_PHOTOS_PER_IMPOSTOR]]
    return queries


def load_newcomers() -> Protocol:
    """Later-day's strangers are enrolled from their earlier days, and asked about their last."""
    early, last = list[Sample](), list[Sample]()
    for samples in load_samples_by_animal("holstein-faces", "stranger").values():
        newest = max(sample.taken_at for sample in samples)
        for sample in samples:
            (last if sample.taken_at == newest else early).append(sample)
    return Protocol(early, last)


def sample_five_photo(seed: int) -> Protocol:
    rng, train = np.random.default_rng(seed), load_samples_by_animal("opencows2020", "train")
    chosen = (train[animal] for animal in rng.permutation(sorted(train))[:36])
    gallery = [samples[row] for samples in chosen for row in rng.permutation(len(samples))[:5]]
    return Protocol(gallery, load_samples("opencows2020", "test"))


def rotate_samples(photos: Sequence[Sample], seed: int, output_directory: Path) -> list[Sample]:
    """Each by a random angle, in the upright box around it. The corners are black."""
    rng, rotated = np.random.default_rng(seed), []
    for index, sample in enumerate(photos):
        rotated.append(replace(sample, path=output_directory / f"turned-{index}.jpg"))
        image = Image.fromarray(sample.load_image())
        image = image.rotate(rng.uniform(0, 360), Image.Resampling.BICUBIC, expand=True)
        image.save(rotated[-1].path, quality=92)
    return rotated


def load_nyala() -> Protocol:
    """Training animals met three times or more, asked about one encounter. Strangers: test."""
    gallery, queries = [], load_samples("nyala", "test")
    for samples in load_samples_by_animal("nyala", "train").values():
        encounters = sorted({sample.get_column("encounter") for sample in samples})
        for sample in samples if len(encounters) > 2 else []:
            (queries if sample.get_column("encounter") == encounters[-1] else gallery).append(
                sample
            )
    return Protocol(gallery, queries)


def generate_protocol(view: View, output_directory: Path) -> Protocol:
    """Thirty pied cows with eight photos each, and twenty strangers, who all pass one place."""
    rng, protocol = np.random.default_rng([_HELD_OUT_SEED, view]), Protocol([], [])
    viewpoint = Viewpoint(view, bearing=90, elevation=40 if view == View.OBLIQUE else 10)
    for cow in range(50):
        coat, enrolled = Coat.sample(rng, "holstein"), 8 if cow < 30 else 0
        for index in range(enrolled + 5):
            sample = Sample(str(cow), output_directory / f"{view.name}-{cow}-{index}.png")
            Image.fromarray(render_crop(rng, coat, viewpoint.resample(rng), 160).image).save(
                sample.path
            )
            (protocol.gallery if index < enrolled else protocol.queries).append(sample)
    return protocol


def group_votes(photos: Sequence[Sample]) -> list[list[Sample]]:
    """Each cow's photos of one day, shuffled and dealt in fives. No photo is used twice."""
    days, rng = defaultdict(list), np.random.default_rng(0)
    for row in rng.permutation(len(photos)):
        days[photos[row].identity, photos[row].taken_at].append(photos[row])
    return [day[start : start + 5] for day in days.values() for start in range(0, len(day) - 4, 5)]


def load_side_views() -> Protocol:
    """Each cow's last day is queried, so a cow with one day is an impostor."""
    protocol = Protocol([], [])
    for samples in load_samples_by_animal("side-views").values():
        last_day = max(int(sample.get_column("day")) for sample in samples)
        for sample in samples:
            day = int(sample.get_column("day"))
            dated = replace(sample, taken_at=_FIRST_SIDE_VIEW_DAY + timedelta(day))
            (protocol.queries if day == last_day else protocol.gallery).append(dated)
    return protocol


def get_side_view_validation_cows() -> set[str]:
    """Return every second cow. Settings are chosen on these."""
    return set(sorted(load_samples_by_animal("side-views"), key=int)[::2])


def load_wall_crops(impostors: Collection[int] = range(13, 17)) -> Protocol:
    samples = load_samples("wall-crops")
    gallery = [sample for sample in samples if sample.get_column("time") < "14"]
    return Protocol(
        [sample for sample in gallery if int(sample.identity) not in impostors],
        [sample for sample in samples if sample.get_column("time") >= "15"],
    )
