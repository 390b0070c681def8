import numpy as np
import pytest

from herdsight_gallery.reid.embedding import Embedding, normalize_rows
from herdsight_gallery.reid.gallery_photo import GalleryPhoto
from herdsight_gallery.reid.projection import estimate_headings
from tests.support.embeddings import SyntheticHerd


@pytest.mark.parametrize("cow_count", [12, 30])
def test_the_projection_learns_to_ignore_the_farms_light(cow_count):
    herd = SyntheticHerd(cow_count)
    query_ids = list(herd.known) * (150 // cow_count)
    crops = [herd.sample_embeddings(cow, 1)[0] for cow in query_ids]

    def compute_top_1(fit):
        return np.mean(
            [match.nearest_id for match in fit.create_classifier().classify_embeddings(crops)]
            == np.array(query_ids)
        )

    assert (
        compute_top_1(herd.fit_index())
        > 0.97
        > 0.93
        > compute_top_1(herd.fit_index(background=None))
    )


def test_aligned_photos_are_grouped_by_heading():
    rng = np.random.default_rng(0)
    original, forward, backward = rng.normal(size=(3, 49, 33))

    def build_photo(*views):
        cells = normalize_rows(np.array(views) + rng.normal(0, 0.7, (len(views), 49, 33)))
        return GalleryPhoto(0, 1, Embedding.from_features(np.ones((len(views), 4)), cells))

    ahead, turned = (original, forward, backward), (original, backward, forward)
    animal_photos = [build_photo(*views) for views in (ahead, turned, [original], turned, ahead)]
    assert estimate_headings(animal_photos) == [1, -1, 0, -1, 1]
