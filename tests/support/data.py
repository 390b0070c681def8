"""The real photos and clips, which are not part of the repository."""

import csv
import os
from pathlib import Path

import av
import numpy as np

from herdsight.records.datasets import read_dataset
from herdsight_models.imaging.decoding import encode_jpeg

ROOT = Path(__file__).parents[2]
DATA = Path(os.environ.get("HERDSIGHT_TEST_DATA", ROOT.parent / "shared" / "data")).resolve()


def load_samples(name, split=None):
    return read_dataset(DATA / name, split).samples


def load_samples_by_animal(name, split=None):
    grouped = {}
    for sample in load_samples(name, split):
        grouped.setdefault(sample.identity, []).append(sample)
    return grouped


def get_clip_path(cow):
    return DATA / "clips" / f"cow-{cow}.mp4"


def read_clip_frames(cow, seconds):
    """The first frame at or after each of the times."""
    remaining, images = sorted(seconds), []
    with av.open(get_clip_path(cow)) as container:
        for frame in container.decode(video=0):
            while remaining and frame.time >= remaining[0]:
                images.append(frame.to_ndarray(format="rgb24"))
                del remaining[0]
            if not remaining:
                break
    return images


def encode_side_by_side(*images):
    return encode_jpeg(np.hstack(images), 4000)


def write_metadata(directory, samples, rename=str):
    with (directory / "metadata.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, samples[0].columns)
        writer.writeheader()
        for sample in samples:
            writer.writerow(
                {**sample.columns, "path": sample.path, "identity": rename(sample.identity)}
            )
    return directory
