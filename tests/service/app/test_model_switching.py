import shutil
from contextlib import closing

import pytest

from herdsight.app.container import AppContext
from herdsight.photos.enrollment import enroll_uploads
from herdsight.photos.identification import identify_photo
from herdsight.photos.uploads import PhotoUpload
from herdsight.tracking.frame import Frame
from herdsight.tracking.pipeline_runner import PipelineRunner
from herdsight_gallery.errors import ConflictError
from herdsight_gallery.reid.adaptations import Adaptation
from herdsight_models.imaging.decoding import Photo
from herdsight_models.model_directory import ModelDirectory
from tests.support.data import encode_side_by_side


@pytest.fixture
def context(open_context):
    """Selecting an engine for each test's copy of a model would take most of its time."""
    return open_context(detector="detr", tune=False)


@pytest.fixture
def finished(context, model_cache):
    """A job about to end. Its model is the stock network, whose vectors have another length."""
    job = context.registry.jobs.add_job("adapt")
    model_directory = ModelDirectory(context.models.local_directory / f"adapted-{job.id}")
    shutil.copytree(model_cache.get_embedder("resnet50").path, model_directory.path)
    return Adaptation(job.id, model_directory.compute_fingerprint(), frozenset(), {})


def test_an_external_model_switch_applies_mid_sighting_and_rolls_back(
    context, finished, cow_images
):
    def add_animal(tag):
        enroll_uploads(
            context, tag, [PhotoUpload(tag, lambda: encode_side_by_side(cow_images[tag][0]))]
        )

    add_animal("first")
    context.wait_until_indexed()
    driver, photo = PipelineRunner.from_context(context), Photo.from_image(cow_images["first"][0])

    def process_frame(time):
        return driver.process_frame(
            lambda: Frame(photo, time, context.detectors.default)
        ).detections

    names = [process_frame(time) for time in range(3)][-1:]
    with closing(AppContext(context.settings)) as other:
        other.registry.adaptations.activate_adaptation(finished)
    names.append(process_frame(3))
    context.wait_until_indexed()
    names.append(process_frame(4))
    assert [detection.animal.tag for (detection,) in names] == ["first"] * 3
    assert context.get_recognizer().fingerprint.startswith(finished.fingerprint)
    with closing(AppContext(context.settings)) as restarted:
        assert restarted.get_recognizer().fingerprint.startswith(finished.fingerprint)

    add_animal("second")
    context.recognizers.roll_back()
    assert context.get_recognizer().embedder.spec.name == "starter"
    assert (
        identify_photo(context, Photo.from_image(cow_images["second"][0]))[0].animal.tag == "second"
    )
    with pytest.raises(ConflictError, match="none to roll back"):
        context.recognizers.roll_back()


def test_a_job_cancelled_at_the_last_moment_switches_nothing(context, finished):
    context.registry.jobs.fail_job(finished.id, "cancelled")
    with pytest.raises(ConflictError, match="already ended"):
        context.registry.adaptations.activate_adaptation(finished)
    assert context.get_recognizer().embedder.spec.name == "starter"


def test_a_model_that_cannot_be_loaded_leaves_the_current_one_serving(context, finished, caplog):
    (context.models.local_directory / f"adapted-{finished.id}" / "model.onnx").write_text("damaged")
    context.registry.adaptations.activate_adaptation(finished)
    for _ in range(2):
        assert context.get_recognizer(wait=None).embedder.spec.name == "starter"
    assert caplog.text.count("cannot be loaded, so the current one") == 1
