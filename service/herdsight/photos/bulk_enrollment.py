"""Enrolls a directory of photos one by one, so that an invalid file is skipped alone."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial

from herdsight.app.container import AppContext
from herdsight.photos.enrollment import enroll_uploads
from herdsight.photos.uploads import PhotoUpload
from herdsight_gallery.errors import GalleryError
from herdsight_models.datasets import Sample, SkippedSample
from herdsight_models.imaging import decoding


@dataclass
class EnrollmentSummary:
    added: int = 0
    already_there: int = 0
    animals: set[int] = field(default_factory=set)
    skipped: list[SkippedSample] = field(default_factory=list)


def enroll_samples(
    context: AppContext, samples: Iterable[Sample], cropped: bool
) -> EnrollmentSummary:
    summary = EnrollmentSummary()
    for sample in samples:
        name = sample.path.name.encode(errors="replace").decode()
        upload = PhotoUpload(
            name,
            partial(decoding.read_photo_bytes, sample.path),
            sample.box,
            cropped,
            sample.taken_at,
        )
        try:
            result = enroll_uploads(
                context,
                sample.identity,
                [upload],
                sample.columns.get("name"),
                sample.columns.get("eid"),
            )
        except (decoding.PhotoError, GalleryError) as error:
            summary.skipped.append(
                SkippedSample(str(sample.path), str(error).removeprefix(f"{name}: "))
            )
        else:
            summary.added += result.added
            summary.already_there += not result.added
            summary.animals.add(result.animal.id)
    return summary
