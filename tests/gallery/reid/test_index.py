import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from herdsight_gallery.reid.embedding import Embedding, normalize_rows
from herdsight_gallery.reid.gallery_photo import GalleryPhoto, group_by_animal
from herdsight_gallery.reid.index import SHORTLIST_SIZE, GalleryIndex, ScoringConfig
from herdsight_gallery.reid.projection import Projection
from herdsight_gallery.reid.search import CandidateSearch
from tests.support.embeddings import build_gallery

VECTORS = normalize_rows(np.random.default_rng(0).normal(size=(600, 16)))


def search_vectors(index, *vectors):
    return (
        CandidateSearch(index)
        .find_candidates([Embedding.from_features(vector) for vector in vectors])
        .match
    )


@given(st.sets(st.integers(0, 30)), st.lists(st.integers(0, 30), max_size=20))
def test_an_updated_index_answers_as_a_new_one_would(first, toggles):
    photos = [GalleryPhoto(n, n % 9, Embedding.from_features(VECTORS[n])) for n in range(31)]
    present = set(first)
    index = GalleryIndex(group_by_animal(photos[n] for n in present), Projection(), ScoringConfig())
    for photo in toggles:
        present ^= {photo}
        animal_photos = [photos[n] for n in sorted(present) if n % 9 == photo % 9]
        index = index.with_changes({photo % 9: animal_photos})
    best = {}
    for photo in sorted(present, key=lambda photo: -VECTORS[photo] @ VECTORS[-1]):
        best.setdefault(photo % 9, VECTORS[photo] @ VECTORS[-1])
    similarities = [
        candidate.similarity for candidate in search_vectors(index, VECTORS[-1]).candidates
    ]
    assert similarities == pytest.approx(list(best.values())[:SHORTLIST_SIZE], abs=0.01)


def test_the_runner_up_is_found_behind_hundreds_of_one_cows_photos():
    herd = build_gallery([1] * 500 + [2], [*VECTORS[:500], -VECTORS[0]])
    match = search_vectors(GalleryIndex(herd, Projection(), ScoringConfig()), VECTORS[0])
    assert [candidate.animal_id for candidate in match.candidates] == [1, 2]


def test_a_vote_prefers_the_cow_that_matches_each_crop_to_one_near_their_average():
    left, right = np.eye(3)[:2]
    herd = build_gallery([1, 1, 2], [left, right, np.array([0.7, 0.7, 0.1])])
    assert (
        search_vectors(GalleryIndex(herd, Projection(), ScoringConfig()), left, right).nearest_id
        == 1
    )


def test_scoring_by_two_photos_overrules_one_lucky_match():
    def build_unit_vector(degrees):
        return np.array([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])

    herd = build_gallery(
        [1, 1, 2, 2],
        [
            build_unit_vector(5),
            build_unit_vector(80),
            build_unit_vector(-10),
            build_unit_vector(-15),
        ],
    )
    for photos, nearest in ((1, 1), (2, 2)):
        assert (
            search_vectors(
                GalleryIndex(herd, Projection(), ScoringConfig(photos)), build_unit_vector(0)
            ).nearest_id
            == nearest
        )


def test_the_local_matcher_follows_markings_that_moved_and_overrules_the_projection():
    rng = np.random.default_rng(0)
    coats = normalize_rows(rng.normal(size=(2, 7, 8, 32)))

    def build_embedding(vector, coat):
        cells = np.append(coat.reshape(1, 49, 32), np.full((1, 49, 1), 1 / 49), axis=2)
        return Embedding.from_features(np.array(vector), cells)

    herd = {
        1: [GalleryPhoto(1, 1, build_embedding([0.8, 0.6], coats[0, :, :7]))],
        2: [GalleryPhoto(2, 2, build_embedding([1.0, 0.0], coats[1, :, :7]))],
    }
    index = GalleryIndex(herd, Projection(), ScoringConfig(distance_penalty=0.6))
    assert (
        CandidateSearch(index)
        .find_candidates([build_embedding([1.0, 0.0], coats[0, :, 1:])])
        .match.nearest_id
        == 1
    )


@given(st.integers(1, 3), st.integers(0, 3), st.booleans())
def test_an_embedding_comes_back_whole_from_its_bytes(views, variations, with_cells):
    rng = np.random.default_rng(views)
    cells = rng.uniform(-1, 1, (views, 4, 6)) if with_cells else None
    before = Embedding.from_features(rng.normal(size=(views + variations, 9)), cells, 0.25)
    after = Embedding.from_bytes(before.to_bytes())
    assert all(np.array_equal(value, getattr(after, key)) for key, value in vars(before).items())
