"""`/jobs`, `/model` and `/gallery/health`: adapting to the herd, and how well it is known."""

from dataclasses import replace
from typing import Annotated, Literal

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from herdsight.api.parameters import MAX_ID, ContextDependency, Cursor, Id, Limit, StreamsDependency
from herdsight.app.inference.detectors import DefaultDetector
from herdsight.evaluation import model_reports
from herdsight.jobs.training_jobs import TRAINING_KINDS, submit_adaptation, submit_detector_training
from herdsight_gallery.analytics.coverage import FarmSummary, get_farm_summary
from herdsight_gallery.db.database import Page
from herdsight_gallery.errors import InvalidValueError
from herdsight_gallery.system.jobs import Job
from herdsight_models.runtime.model_cache import PUBLISHED_DETECTORS

router = APIRouter(tags=["learning"])


class NewJob(BaseModel, extra="forbid"):
    kind: Literal["adapt", "detector"]
    stream: int | None = Field(None, ge=0, le=MAX_ID, description="The camera of a detector job")


@router.post("/jobs")
def start_job(context: ContextDependency, streams: StreamsDependency, job: NewJob) -> Job:
    """`adapt` fits the model to the gallery, and `detector` teaches a camera its own detector.

    One job runs at a time, in another process. The service keeps answering.
    """
    if (job.kind == "detector") != (job.stream is not None):
        raise InvalidValueError("a detector job needs a stream, and no other takes one")
    if job.stream is None:
        return submit_adaptation(context.registry.jobs, context.settings)
    return submit_detector_training(
        context.registry.jobs, context.registry.camera_frames, streams.get_stream(job.stream).id
    )


@router.get("/jobs")
def list_jobs(
    context: ContextDependency,
    cursor: Cursor = 0,
    limit: Limit = 100,
    kind: Literal["adapt", "detector", "ingest"] | None = None,
    stream: Annotated[int | None, Query(ge=1, le=MAX_ID)] = None,
) -> Page[Job]:
    """Newest first. Uploads are listed only with `kind=ingest`."""
    return context.registry.jobs.get_page(cursor, limit, [kind] if kind else TRAINING_KINDS, stream)


@router.get("/jobs/{job_id}")
def get_job(context: ContextDependency, job_id: Id) -> Job:
    return context.registry.jobs.get_job(job_id)


@router.delete("/jobs/{job_id}")
def cancel_job(context: ContextDependency, job_id: Id) -> Job:
    """A running job ends as `failed`, and the model stays as it was."""
    context.registry.jobs.fail_job(job_id, "cancelled")
    return context.registry.jobs.get_job(job_id)


@router.get("/model")
def get_model(context: ContextDependency) -> model_reports.ModelReport:
    return model_reports.build_model_report(context)


@router.post("/model/rollback")
def roll_back(context: ContextDependency) -> model_reports.ModelReport:
    """Goes back to the model that served before the last adaptation."""
    context.recognizers.roll_back()
    return model_reports.build_model_report(context)


@router.get("/detectors")
def list_detectors(context: ContextDependency) -> Page[str]:
    """The names that a stream's `detector` takes."""
    return Page([*context.detectors.list_trained_names(), *PUBLISHED_DETECTORS], None)


@router.get("/detectors/default")
def get_default_detector(context: ContextDependency) -> DefaultDetector:
    return context.detectors.get_default_status()


@router.post("/detectors/default/fetch")
def fetch_default_detector(context: ContextDependency) -> DefaultDetector:
    """Tries again to download YOLOv5s, which takes over from the stand-in once it is ready."""
    context.detectors.fetch_preferred()
    return context.detectors.get_default_status()


@router.get("/gallery/health")
def get_gallery_health(
    context: ContextDependency,
    misfiled: Annotated[bool, Query(description="Check each photo, which takes seconds")] = True,
) -> model_reports.GalleryHealth:
    return model_reports.build_gallery_health(context, misfiled)


@router.get("/summary")
def get_summary(context: ContextDependency) -> FarmSummary:
    """How far the farm has come, from its first camera to an adapted model."""
    return replace(
        get_farm_summary(context.registry.database), warnings=context.disk.list_warnings()
    )
