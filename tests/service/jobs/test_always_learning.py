"""Real photos, learned with no job."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from PIL import Image

from herdsight.evaluation.model_reports import build_gallery_health, build_model_report
from herdsight.photos.bulk_enrollment import enroll_samples
from herdsight.photos.enrollment import enroll_uploads
from herdsight.photos.identification import identify_photo
from herdsight.photos.uploads import PhotoUpload
from herdsight_gallery.reid.index import GalleryIndex
from herdsight_gallery.reid.metrics import Outcome, compute_rates
from herdsight_models.imaging.decoding import Photo
from herdsight_models.synthetic.coats import Coat
from herdsight_models.synthetic.portraits import render_portrait
from herdsight_models.synthetic.viewpoints import View
from tests.support.data import encode_side_by_side, load_samples_by_animal


def identify_crop(context, image):
    return identify_photo(context, Photo.from_image(image), cropped=True)[0]


@pytest.mark.slow
def test_the_fitted_projection_separates_impostors_better_on_a_later_day(context, data_directory):
    herd = [
        samples
        for samples in load_samples_by_animal("holstein-faces", "enroll").values()
        if len({s.taken_at for s in samples}) > 2
    ]
    last = {samples[0].identity: max(s.taken_at for s in samples) for samples in herd}
    enroll_samples(
        context,
        [s for samples in herd[:14] for s in samples if s.taken_at < last[s.identity]],
        True,
    )
    context.wait_until_indexed()
    assert build_model_report(context).up_to_date
    recognizer, ids = (
        context.get_recognizer(),
        {a.tag: a.id for a in context.registry.animals.get_page().items},
    )
    queries = [s for samples in herd for s in samples if s.taken_at == last[s.identity]]
    crops, fit = (
        recognizer.embed_crops([sample.load_image() for sample in queries]),
        recognizer.index_manager.get_calibrated_index(),
    )

    def compute_outcomes(fit):
        matches = zip(queries, fit.create_classifier().classify_embeddings(crops), strict=True)
        return [Outcome.from_match(s.identity, ids.get(s.identity), match) for s, match in matches]

    def compute_separation(results):
        impostor_scores = np.array(
            [outcome.probability for outcome in results if outcome.is_impostor]
        )
        return np.mean(
            [
                outcome.is_correct * np.mean(outcome.probability > impostor_scores)
                for outcome in results
                if not outcome.is_impostor
            ]
        )

    def compute_global_top_1(index):
        """Without the local matcher, which does not depend on the projection."""
        photos = [photo for animal_photos in index.herd.values() for photo in animal_photos]
        gallery_vectors, query_vectors = (
            index.projection.project_features(np.stack([item.features[0] for item in embeddings]))
            for embeddings in ([photo.embedding for photo in photos], crops)
        )
        nearest = zip(queries, (query_vectors @ gallery_vectors.T).argmax(axis=1), strict=True)
        return np.mean(
            [photos[row].animal_id == ids[s.identity] for s, row in nearest if s.identity in ids]
        )

    unlearned = GalleryIndex(fit.index.herd, recognizer.traits.base_projection, fit.index.scoring)
    before, after = compute_outcomes(replace(fit, index=unlearned)), compute_outcomes(fit)
    assert compute_separation(after) > compute_separation(before)
    assert compute_global_top_1(fit.index) > compute_global_top_1(unlearned) + 0.03
    assert compute_rates(after)["named_right"] > 0.5
    assert compute_rates(after)["named_wrong"] <= 0.02


def test_overhead_identification_is_invariant_to_rotation_but_not_to_mirroring(
    context, data_directory
):
    cows = {
        tag: load_samples_by_animal("opencows2020", "train")[tag] for tag in ("002", "007", "020")
    }
    enroll_samples(
        context, [s for samples in cows.values() for s in samples[:: len(samples) // 4]], True
    )
    context.wait_until_indexed()
    named, mirrored = [], []
    for tag, samples in cows.items():
        image = Image.fromarray(samples[1].load_image())
        for angle in range(20, 360, 47):
            turned = np.asarray(image.rotate(angle, Image.Resampling.BILINEAR, expand=True))
            named.append(getattr(identify_crop(context, turned).animal, "tag", None) == tag)
        upright, mirror = (np.asarray(image)[:, ::step] for step in (1, -1))
        mirrored.append(
            identify_crop(context, upright).similarity - identify_crop(context, mirror).similarity
        )
    assert np.mean(named) >= 0.8
    assert min(mirrored) > 0.1 and np.median(mirrored) > 0.2


def test_one_cow_is_a_herd_and_a_plain_coat_is_pointed_out(context, data_directory):
    rng = np.random.default_rng(3)
    pied = Coat.sample(rng, "holstein")
    assert (
        identify_crop(context, render_portrait(rng, pied, View.TOP, 160)).reason == "empty_gallery"
    )

    def enroll_coat(tag, coat):
        images = [render_portrait(rng, coat, View.TOP, 160) for _ in range(6)]
        enroll_uploads(
            context,
            tag,
            [PhotoUpload(tag, partial(encode_side_by_side, p), cropped=True) for p in images],
        )
        context.wait_until_indexed()
        return images[0]

    samples = identify_crop(context, enroll_coat("pied", pied))
    assert (samples.animal.tag, samples.reason) == ("pied", None)
    assert samples.candidates[0].probability > 0.9
    impostor = identify_crop(
        context, render_portrait(rng, Coat.sample(rng, "holstein"), View.TOP, 160)
    )
    assert (impostor.animal, impostor.reason) == (None, "no_match")
    assert impostor.candidates[0].probability < 0.5
    enroll_samples(
        context, load_samples_by_animal("opencows2020", "train")["046"][:4], True
    )  # all black
    context.wait_until_indexed()
    assert [cow.tag for cow in build_gallery_health(context).plain_coats] == ["046"]
