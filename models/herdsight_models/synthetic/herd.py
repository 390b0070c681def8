"""A generated herd on disk, in a directory per animal."""

from pathlib import Path

import numpy as np
from PIL import Image

from herdsight_models.datasets import Sample
from herdsight_models.synthetic.coats import Coat
from herdsight_models.synthetic.portraits import render_portrait
from herdsight_models.synthetic.viewpoints import View


def write_herd(
    output_directory: Path, seed: int, animal_count: int, photo_count: int, size: int = 160
) -> list[Sample]:
    """Each animal is imaged from one side only, as by one fixed camera."""
    rng, samples = np.random.default_rng(seed), []
    for animal in range(animal_count):
        coat, view, tag = Coat.sample(rng), View(animal % len(View)), f"generated-{animal:03}"
        (output_directory / tag).mkdir(parents=True)
        for index in range(photo_count):
            samples.append(Sample(tag, output_directory / tag / f"{index}.png"))
            Image.fromarray(render_portrait(rng, coat, view, size)).save(samples[-1].path)
    return samples
