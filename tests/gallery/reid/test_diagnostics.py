from dataclasses import replace

from herdsight_gallery.reid import diagnostics
from herdsight_gallery.reid.gallery_photo import group_by_animal
from tests.support.embeddings import SyntheticHerd


def test_a_sound_gallery_has_nothing_to_report():
    classifier = SyntheticHerd(20).fit_index().create_classifier()
    assert (
        diagnostics.find_mislabeled_photos(classifier),
        diagnostics.get_look_alikes(classifier),
    ) == (
        [],
        [],
    )


def test_a_mislabeled_photo_is_found_and_its_rightful_neighbors_are_not_blamed():
    herd = SyntheticHerd(20)
    herd.herd = group_by_animal([replace(herd.photos[0], animal_id=7), *herd.photos[1:]])
    mislabeled = diagnostics.find_mislabeled_photos(herd.fit_index().create_classifier())
    assert [(photo.photo_id, photo.animal_id, photo.looks_like) for photo in mislabeled] == [
        (0, 7, 0)
    ]


def test_a_duplicate_enrollment_is_reported_as_look_alikes():
    herd = SyntheticHerd(30)
    herd.herd = group_by_animal(
        [replace(photo, animal_id=99) for photo in herd.photos[:12:2]]
        + herd.photos[1:12:2]
        + herd.photos[12:]
    )
    assert [
        pair.animal_ids
        for pair in diagnostics.get_look_alikes(herd.fit_index().create_classifier())
    ] == [(0, 99)]
