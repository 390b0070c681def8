import threading
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta

import pytest

from herdsight_gallery.errors import GalleryError
from herdsight_gallery.reid import embedding_store, index_manager
from herdsight_gallery.reid.acceptance import RejectionReason
from herdsight_gallery.reid.calibrated_index import IndexFitter
from herdsight_gallery.reid.embedding import Embedding
from tests.support.embeddings import STRICT_TRAITS, create_axis_embedding, open_index_manager
from tests.support.waiting import wait_until


class BlockingFitter:
    """Each refit of a herd waits for `go`."""

    def __init__(self):
        self.go, self.herds, self.fault = threading.Event(), [], None

    def fit_index(self, herd):
        if herd:
            self.herds.append(sorted(herd))
            assert self.go.wait(60)
            if self.fault:
                raise self.fault
        return IndexFitter(STRICT_TRAITS).fit_index(herd)


@pytest.fixture
def create_manager(registry):
    with ExitStack() as stack:
        yield lambda *args, **kwargs: stack.enter_context(
            closing(open_index_manager(registry, *args, **kwargs))
        )


def classify_axes(manager, axes):
    return [
        match.animal_id
        for match in manager.get_classifier().classify_embeddings(
            [*map(create_axis_embedding, axes)]
        )
    ]


def test_it_follows_what_another_process_enrolls_and_deletes(
    create_manager, new_photo, open_registry
):
    manager, other = create_manager(), open_registry()
    assert classify_axes(manager, [0]) == [None]
    first = other.photos.enroll_photos("first", [new_photo(0), new_photo(1)]).animal.id
    assert classify_axes(manager, [0, 1, 2]) == [first, first, None]
    other.photos.delete_photo(first, other.photos.get_page(first).items[1].id)
    second = other.photos.enroll_photos("second", [new_photo(2)]).animal.id
    assert classify_axes(manager, [0, 1, 2]) == [first, None, second]
    other.photos.delete_animal(first)
    assert classify_axes(manager, [0, 1, 2]) == [None, None, second]
    wait_until(manager.is_up_to_date)
    assert list(manager.get_calibrated_index().index.herd) == [second]


def test_no_one_waits_for_a_refit_and_a_burst_shares_the_next(create_manager, registry, new_photo):
    manager = create_manager(fitter=(fitter := BlockingFitter()))
    manager.wait_until_indexed()
    cows = [registry.photos.enroll_photos("0", [new_photo(0)]).animal.id]
    wait_until(lambda: fitter.herds)
    cows += [registry.photos.enroll_photos(str(n), [new_photo(n)]).animal.id for n in range(1, 9)]
    registry.photos.delete_animal(cows[0])
    assert classify_axes(manager, [0, 8]) == [None, cows[8]]
    assert not manager.is_up_to_date()
    fitter.go.set()
    manager.wait_until_indexed()
    assert (manager.is_up_to_date(), fitter.herds) == (True, [cows[:1], cows[1:]])


def test_an_unfitted_animal_matches_only_a_near_duplicate(create_manager, registry, new_photo):
    manager = create_manager(fitter=(fitter := BlockingFitter()))
    manager.wait_until_indexed()
    registry.photos.enroll_photos("new", [new_photo(0)])
    similar = Embedding.from_features(
        0.4 * create_axis_embedding(0).features + create_axis_embedding(1).features
    )
    assert (
        manager.get_classifier().classify_embeddings([similar])[0].reason
        == RejectionReason.LEARNING
    )
    fitter.go.set()


def test_a_failed_refit_leaves_the_last_one_serving_and_is_tried_again(
    create_manager, registry, new_photo
):
    manager = create_manager(fitter=(fitter := BlockingFitter()))
    fitter.go.set()
    cow = registry.photos.enroll_photos("first", [new_photo(0)]).animal.id
    manager.wait_until_indexed()
    fitter.fault = MemoryError("no room")
    registry.photos.enroll_photos("second", [new_photo(1)])
    with pytest.raises(GalleryError, match="no room"):
        manager.wait_until_indexed()
    assert (classify_axes(manager, [0]), manager.is_up_to_date()) == ([cow], False)
    fitter.fault = None
    wait_until(manager.is_up_to_date)


def test_an_animal_is_a_candidate_until_its_leaving_date(
    create_manager, registry, new_photo, monkeypatch
):
    cow, soon = registry.photos.enroll_photos("cow", [new_photo(0)]).animal.id, datetime.now(UTC)
    registry.animals.update_animal(cow, {"left_on": (soon := soon + timedelta(3)).date()})
    (manager := create_manager()).wait_until_indexed()
    assert classify_axes(manager, [0]) == [cow]
    monkeypatch.setattr(embedding_store, "get_utc_now", lambda: soon + timedelta(1))
    wait_until(lambda: classify_axes(manager, [0]) == [None])


def test_another_model_embeds_the_photos_once_and_never_meets_old_vectors(
    create_manager, registry, new_photo
):
    cow, embedded = registry.photos.enroll_photos("cow", [new_photo(3)]).animal.id, []

    def embed(photo):
        embedded.append(photo.id)
        return create_axis_embedding(10 + int(photo.path.read_bytes()))

    for _ in range(2):
        (second := create_manager("second model", embed)).wait_until_indexed()
        assert classify_axes(second, [3, 13]) == [None, cow]
    assert len(embedded) == 1
    assert classify_axes(create_manager(), [3, 13]) == [cow, None]


def test_a_gallery_that_is_being_embedded_is_not_called_empty(create_manager, registry, new_photo):
    def get_reason():
        return second.get_classifier().classify_embeddings([create_axis_embedding(3)])[0].reason

    cow, go = registry.photos.enroll_photos("cow", [new_photo(3)]).animal.id, threading.Event()
    second = create_manager("second model", lambda photo: go.wait(60) and create_axis_embedding(3))
    assert get_reason() == RejectionReason.LEARNING
    go.set()
    second.wait_until_indexed()
    assert get_reason() is None
    registry.photos.delete_animal(cow)
    assert get_reason() == RejectionReason.EMPTY_GALLERY


def test_an_unreadable_photo_is_reported_and_retried(
    create_manager, registry, new_photo, monkeypatch
):
    monkeypatch.setattr(index_manager, "_UNREADABLE_RETRY_SECONDS", 0)
    cow, readable = registry.photos.enroll_photos("cow", [new_photo(3)]).animal.id, []
    manager = create_manager("second model", lambda _: next(iter(readable), None))
    manager.wait_until_indexed()
    assert (len(manager.unreadable_ids), classify_axes(manager, [3])) == (1, [None])
    readable.append(create_axis_embedding(3))
    wait_until(lambda: not manager.unreadable_ids and manager.is_up_to_date())
    assert classify_axes(manager, [3]) == [cow]
    assert list(manager.get_calibrated_index().index.herd) == [cow]
