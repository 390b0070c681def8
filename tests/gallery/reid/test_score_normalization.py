import numpy as np
import pytest

from herdsight_gallery.reid.embedding import Embedding
from herdsight_gallery.reid.index import GalleryIndex, ScoringConfig
from herdsight_gallery.reid.projection import Projection
from herdsight_gallery.reid.search import CandidateSearch
from tests.support.embeddings import build_gallery

TYPICAL_SCORE = 0.5


def build_search(cow_count):
    """Every cow shares the last dimension with every other, so two of them score the usual."""
    herd = build_gallery(
        range(cow_count), [np.eye(16)[cow] + np.eye(16)[15] for cow in range(cow_count)]
    )
    return CandidateSearch(
        GalleryIndex(herd, Projection(), ScoringConfig(usual_score=TYPICAL_SCORE))
    )


def compute_similarities(cow_count, distinctive, common, markings=1):
    crop = Embedding.from_features(
        distinctive * np.eye(16)[0] + common * np.eye(16)[15], markings=markings
    )
    return [
        candidate.similarity
        for candidate in build_search(cow_count).find_candidates([crop]).match.candidates
    ]


@pytest.mark.parametrize("cow_count", [1, 2, 6, 12])
def test_similarity_is_normalized_to_one_for_a_duplicate_and_zero_for_impostors(cow_count):
    assert compute_similarities(cow_count, 1, 1) == pytest.approx(
        [1] + [0] * min(cow_count - 1, 5), abs=0.01
    )


def test_a_crop_that_resembles_every_cow_stands_out_for_none():
    assert compute_similarities(12, 0, 1) == pytest.approx([0] * 6, abs=0.01)


def test_a_plain_crop_proves_half_as_much():
    assert compute_similarities(12, 1, 1, markings=0.05)[0] == pytest.approx(0.5, abs=0.01)
