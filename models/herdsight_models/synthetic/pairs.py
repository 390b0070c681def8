"""New cows, each imaged twice from the same side."""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from herdsight_models.arrays import ImageArray
from herdsight_models.synthetic.coats import Coat
from herdsight_models.synthetic.portraits import render_crop
from herdsight_models.synthetic.viewpoints import View, Viewpoint

VIEW_PROBABILITIES = (0.33, 0.25, 0.07, 0.07, 0.04, 0.24)
_ALIGNED_HEADINGS = (90, 270)


def generate_pairs(seed: int, count: int, side: int) -> Iterator[ImageArray]:
    rng = np.random.default_rng([seed, count])
    for view in rng.choice(len(View), count, p=VIEW_PROBABILITIES).tolist():
        coat, first = Coat.sample(rng), sample_aligned_viewpoint(rng, View(view))
        yield from (
            render_crop(rng, coat, viewpoint, side).image
            for viewpoint in (first, first.resample(rng))
        )


def sample_aligned_viewpoint(rng: Generator, view: View) -> Viewpoint:
    """A cow seen from above is turned level before she is matched."""
    viewpoint = Viewpoint.sample(rng, view)
    heading = float(rng.choice(_ALIGNED_HEADINGS)) if view == View.TOP else None
    return Viewpoint(view, viewpoint.bearing, viewpoint.elevation, heading)
