from datetime import timedelta

import pytest

from herdsight_gallery.analytics.coverage import get_farm_summary
from herdsight_gallery.db.tables import get_utc_now
from herdsight_gallery.errors import ConflictError, InvalidValueError, NotFoundError
from herdsight_gallery.herd.animal_lookup import AnimalSelector
from herdsight_gallery.herd.animals import AnimalFilter

EID = "982 000190869343"


@pytest.fixture
def clover(registry):
    animal = registry.photos.enroll_photos("603", [], "Clover", EID).animal
    return registry.animals.update_animal(animal.id, {"national_id": "NL 6802 5082 9"})


def enroll_animal(registry, selector):
    return registry.decisions.enroll_photos(selector, [])[0]


def find_animals(registry, **filters):
    return list(registry.animals.iterate_animals(AnimalFilter(**filters)))


def test_lookup_by_any_identifier_preserves_the_name(registry, clover):
    query_text = ("603", "603 clover", EID, "982.000190869343", "nl 680250829")
    for selector in (
        AnimalSelector(id=clover.id),
        AnimalSelector(eid=EID),
        AnimalSelector("603", "Bella"),
        *map(AnimalSelector, query_text),
    ):
        enrollment = enroll_animal(registry, selector)
        assert (enrollment.animal, enrollment.new_animal) == (clover, False)
    for text in (*query_text, "clov"):
        assert find_animals(registry, text=text) == [clover]


def test_no_cow_is_added_in_doubt(registry, clover):
    for selector, error in (
        (AnimalSelector("clover"), ConflictError),
        (AnimalSelector("603", new=True), ConflictError),
        (AnimalSelector("604", eid=EID), ConflictError),
        (AnimalSelector("6033", new=False), NotFoundError),
        (AnimalSelector(eid="982000000000001"), NotFoundError),
        (AnimalSelector(id=clover.id + 9), NotFoundError),
        (AnimalSelector("603", id=clover.id), InvalidValueError),
        (AnimalSelector(name="Clover"), InvalidValueError),
    ):
        with pytest.raises(error):
            enroll_animal(registry, selector)
    assert find_animals(registry) == [clover]
    assert enroll_animal(registry, AnimalSelector("Clover", new=True)).new_animal


def test_a_future_leaving_date_keeps_the_tag_and_herd_membership(registry, clover):
    leaving = registry.animals.update_animal(
        clover.id, {"left_on": get_utc_now().date() + timedelta(3)}
    )
    assert not leaving.left
    assert find_animals(registry, left=False) == find_animals(registry, tag="603") == [leaving]
    assert (
        enroll_animal(registry, AnimalSelector("603")).animal,
        get_farm_summary(registry.database).cows,
    ) == (leaving, 1)
    with pytest.raises(ConflictError, match="has the tag"):
        registry.animals.update_animal(
            enroll_animal(registry, AnimalSelector("60")).animal.id, {"tag": "603"}
        )
    left = registry.animals.update_animal(
        clover.id, {"left_on": get_utc_now().date() - timedelta(2)}
    )
    assert (left.left, find_animals(registry, left=True), find_animals(registry, tag="603")) == (
        True,
        [left],
        [],
    )
    assert enroll_animal(registry, AnimalSelector("603")).new_animal
