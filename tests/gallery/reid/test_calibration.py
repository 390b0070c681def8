from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from herdsight_gallery.errors import ConflictError
from herdsight_gallery.reid import cross_validation
from herdsight_gallery.reid.acceptance import (
    AcceptanceThresholds,
    Candidate,
    MatchResult,
    RejectionReason,
)
from herdsight_gallery.reid.calibrated_index import IndexFitter
from herdsight_gallery.reid.calibration import ErrorRates, calibrate_thresholds
from herdsight_gallery.reid.capture_sessions import split_capture_sessions
from herdsight_gallery.reid.cross_validation import ProbeResult
from herdsight_gallery.reid.gallery_photo import GalleryPhoto
from herdsight_gallery.reid.holdout import split_holdout
from herdsight_gallery.reid.metrics import Outcome, compute_calibration_error, compute_rates
from herdsight_gallery.reid.model_comparison import compute_held_out_metrics, is_improvement
from herdsight_gallery.reid.model_traits import ModelTraits
from herdsight_gallery.reid.search import SearchResult
from tests.support.embeddings import SyntheticHerd, create_axis_embedding


def classify_cows(herd, classifier, cows, photos=1, infrared=False):
    matches = (
        classifier.classify_track(herd.sample_embeddings(cow, photos, infrared)) for cow in cows
    )
    return [
        Outcome.from_match(cow, cow if cow in herd.known else None, match)
        for cow, match in zip(cows, matches, strict=True)
    ]


@pytest.mark.parametrize("cow_count", [1, 2, 5, 12, 50])
@pytest.mark.parametrize("photos", [1, 5])
@pytest.mark.slow
def test_the_stated_rates_hold_on_new_days_and_new_impostors(cow_count, photos):
    outcomes = []
    for herd in (SyntheticHerd(cow_count, seed) for seed in range(3)):
        query_ids = list(herd.known) * (50 // cow_count) + list(herd.impostors[:100])
        outcomes += classify_cows(herd, herd.fit_index().create_classifier(), query_ids, photos)
    rates = compute_rates(outcomes)
    assert rates["strangers_named"] <= 0.05
    assert rates["named_wrong"] <= 0.02
    assert rates["named_right"] > (0.5 if cow_count > 5 else 0.2)


def test_a_large_herd_overrules_a_reckless_prior():
    herd = SyntheticHerd(100, days=2, photos_per_day=2)
    classifier = herd.fit_index(prior=AcceptanceThresholds(0.3, 0, 0.3)).create_classifier()
    assert compute_rates(classify_cows(herd, classifier, herd.impostors))["strangers_named"] < 0.1


def test_probabilities_are_calibrated():
    herd = SyntheticHerd(40)
    outcomes = classify_cows(
        herd,
        herd.fit_index().create_classifier(),
        list(herd.known) * 10 + list(herd.impostors[:100]),
    )
    assert compute_calibration_error(outcomes) < 0.08


def test_night_is_never_laxer_and_a_stricter_rate_gives_stricter_thresholds():
    herd = SyntheticHerd(30, nights=True)
    default, strict = (
        herd.fit_index().thresholds,
        herd.fit_index(rates=ErrorRates(0.001, 0.001)).thresholds,
    )
    assert default.infrared.min_confidence >= default.color.min_confidence
    assert strict.color.min_confidence > default.color.min_confidence + 0.05


def test_the_prior_stands_when_the_backbone_may_know_the_photos():
    herd = SyntheticHerd(16)
    for training_set in (None, {photo.id for photo in herd.photos}):
        calibrated = herd.fit_index(training_set=training_set)
        assert (calibrated.thresholds.color, calibrated.from_herd) == (herd.model.prior, False)


def build_probe(animal_id, confidence, is_impostor=True):
    """A probe that is nearest to the wrong animal, with that confidence under `FLAT_PRIOR`."""
    match = MatchResult([Candidate(-1, confidence / 2)])
    return ProbeResult(animal_id, is_impostor, False, False, SearchResult(match))


FLAT_PRIOR = ModelTraits(AcceptanceThresholds(0.15, 0, 0.3), 0.5)


@given(st.integers(0, 2**32), st.sampled_from([0.01, 0.05, 0.2]))
@settings(max_examples=10)
def test_with_many_animals_the_threshold_admits_the_stated_rate(seed, rate):
    confidences = np.random.default_rng(seed).uniform(0, 1, 2400)
    probes = [build_probe(animal, confidence) for animal, confidence in enumerate(confidences)]
    thresholds = calibrate_thresholds(probes, 16, FLAT_PRIOR, ErrorRates(1, rate)).color
    assert np.mean(confidences > thresholds.min_confidence) == pytest.approx(rate, abs=0.002)


def test_one_animals_many_photos_move_the_prior_as_little_as_one():
    for photo_count in (1, 50):
        probes = [build_probe(1, 0.8)] * photo_count
        thresholds = calibrate_thresholds(probes, 16, FLAT_PRIOR, ErrorRates()).color
        assert thresholds.min_confidence == pytest.approx(0.3 + 0.5 / (1 + 32**2))


def test_wrong_names_among_enrolled_animals_raise_the_threshold():
    impostors = [build_probe(animal, 0.3) for animal in range(32)]
    wrong = [build_probe(animal, 0.7, is_impostor=False) for animal in range(32)]
    thresholds = calibrate_thresholds(impostors + wrong, 16, FLAT_PRIOR, ErrorRates()).color
    assert thresholds.min_confidence == pytest.approx(0.5)


def test_the_prior_is_not_extrapolated_to_large_herds():
    model = replace(FLAT_PRIOR, growth=-0.04)
    thresholds = [calibrate_thresholds([], size, model, ErrorRates()) for size in (32, 5000)]
    assert [item.color.min_confidence for item in thresholds] == pytest.approx([0.26, 0.26])


def test_crops_that_differ_gain_and_copies_of_one_frame_do_not():
    herd = SyntheticHerd(30)
    classifier = herd.fit_index(rates=ErrorRates(1e-4, 1e-6)).create_classifier()
    single, varied = (
        compute_rates(classify_cows(herd, classifier, list(herd.known) * 3, photos))
        for photos in (1, 5)
    )
    assert varied["named_right"] > single["named_right"] + 0.05
    for cow in [*herd.known, *herd.impostors[:30]]:
        one, other = herd.sample_embeddings(cow, 2)
        assert (
            classifier.classify_track([one] * 5).animal_id
            == classifier.classify_track([one]).animal_id
        )
        padded, plain = (
            classifier.classify_track([one] * 5 + [other]),
            classifier.classify_track([one, other]),
        )
        assert padded.similarity == pytest.approx(plain.similarity, abs=0.04)


def test_a_poor_crop_counts_for_less_and_another_cows_vetoes():
    herd = SyntheticHerd(30)
    classifier, animal_photos, other = (
        herd.fit_index().create_classifier(),
        herd.sample_embeddings(0, 6),
        herd.photos[-1].embedding,
    )
    assert classifier.classify_track(animal_photos).animal_id == 0
    assert (
        classifier.classify_track([*animal_photos, other]).reason == RejectionReason.CROPS_DISAGREE
    )
    assert (
        classifier.classify_track([*animal_photos[:2], *[replace(other, weight=0)] * 5]).nearest_id
        == 0
    )
    assert (
        classifier.classify_embeddings([replace(other, weight=0)])[0].reason
        == RejectionReason.POOR_CROP
    )


@settings(max_examples=10)
@given(st.integers(8, 30), st.integers(2, 4))
def test_training_photos_are_never_probes(cow_count, days):
    herd, probe = SyntheticHerd(cow_count, days=days), cross_validation.probe_animal
    split = split_holdout(herd.herd, ())
    trained_sessions = {
        (photo.animal_id, photo.day) for photo in herd.photos if photo.id in split.training_set
    }
    assert {cow for cow, _ in trained_sessions} == set(herd.known) - set(split.unseen)

    def probe_checked(search, animal_photos, trained=False):
        enrolled = {
            (photo.animal_id, photo.day)
            for photos in search.index.herd.values()
            for photo in photos
        }
        assert not {(photo.animal_id, photo.day) for photo in animal_photos} & (
            trained_sessions | enrolled
        )
        return probe(search, animal_photos, trained)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cross_validation, "probe_animal", probe_checked)
        results = herd.fit_index(training_set=split.training_set).results
    assert {result.animal_id for result in results if result.is_impostor} == set(split.unseen)


def test_the_better_of_two_models_is_an_improvement():
    herd = SyntheticHerd(20)
    split, models = split_holdout(herd.herd, ()), (herd.model, replace(herd.model, background=None))
    better, worse = (
        compute_held_out_metrics(herd.herd, IndexFitter(model), split) for model in models
    )
    assert better["separation"] > worse["separation"] + 0.1
    assert is_improvement(worse, better, ErrorRates())
    assert not is_improvement(better, worse, ErrorRates())


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"named_right": 0.7}, True),
        ({"named_right": 0.7, "named_wrong": 0.02, "strangers_named": 0.05}, True),
        ({"named_right": 0.7, "named_wrong": 0.03}, False),
        ({"named_right": 0.7, "strangers_named": 0.06}, False),
        ({"named_right": 0.6, "separation": 0.99}, False),
    ],
)
def test_a_model_is_kept_only_if_it_names_more_within_the_error_rates(changes, expected):
    before = {"named_right": 0.6, "named_wrong": 0, "strangers_named": 0.01, "separation": 0.8}
    assert is_improvement(before, before | changes, ErrorRates()) == expected


def test_a_second_adaptation_is_tested_only_on_photos_new_to_the_first():
    herd = SyntheticHerd(10)
    before = {photo.id for photo in herd.photos if photo.day.day < 3}
    assert not before & split_holdout(herd.herd, before).tests
    with pytest.raises(ConflictError, match="since the last adaptation"):
        split_holdout(herd.herd, {photo.id for photo in herd.photos})


def test_without_dates_similar_photos_are_held_out_together():
    rng = np.random.default_rng(0)
    scenes = rng.integers(0, 200, (3, 144))[[0, 1, 0, 2, 1]]
    noisy = (scenes + rng.integers(0, 30, scenes.shape)).astype(np.uint8)
    animal_photos = [
        GalleryPhoto(n, 1, create_axis_embedding(0), None, pixels.tobytes())
        for n, pixels in enumerate(noisy)
    ]
    sessions = [[photo.id for photo in one] for one in split_capture_sessions(animal_photos, False)]
    assert sessions == [[0, 2], [1, 4], [3]]
