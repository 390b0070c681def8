"""Measures herdsight with its defaults. Unlike the baseline, it also stores sightings and crops."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.speed import fixtures
from benchmarks.speed.footage import Footage
from benchmarks.speed.scoring import Measurement, Visit
from benchmarks.speed.timing import CpuMeter, measure_median_milliseconds
from herdsight.app.container import AppContext
from herdsight.tracking.frame import Frame
from herdsight.tracking.pipeline_runner import PipelineRunner
from herdsight.tracking.sighting_writer import SightingWriter
from herdsight.video.decoding import to_photo
from herdsight.video.recordings.clips import Clip
from herdsight.video.recordings.ingestion import Ingestion
from herdsight.video.recordings.video_files import sample_frames
from herdsight.video.streams.training_frame_sampler import TrainingFrameSampler
from herdsight_gallery.activity.streams import Camera
from herdsight_gallery.db.tables import SightingRow
from herdsight_models.arrays import ImageArray
from herdsight_models.runtime.cores import share_cores

_START_TIME = 1.75e9


def measure_camera(scene: Footage, detector_size: int) -> Measurement:
    """Run the work of a stream's two threads on a file, without pacing."""
    with _open_warm_context(scene, detector_size) as (context, stream_id):
        pipeline, frame_sampler = (
            PipelineRunner.from_context(context),
            TrainingFrameSampler(
                context.registry.camera_frames,
                context.disk,
                stream_id,
                context.settings.frames_per_camera,
            ),
        )
        writer = SightingWriter(context.registry.sighting_reports, context.disk, stream_id, None)
        frames = sample_frames(
            scene.build_video(fixtures.DIRECTORY), Camera("").fps, lambda: pipeline.feedback
        )
        decoding_meter, start = CpuMeter(), time.process_time()
        for offset, decoded, _ in decoding_meter.measure_iteration(frames):
            photo, detector = to_photo(decoded), context.detectors.default
            result = pipeline.process_frame(partial(Frame, photo, _START_TIME + offset, detector))
            list(writer.write_reports(result.tracklets))
            frame_sampler.offer_frame(photo.image, result.frame.time)
        list(writer.write_reports(pipeline.finish_tracklets()))
        cpu_seconds = time.process_time() - start
        return Measurement(
            1000 * cpu_seconds / scene.seconds,
            _list_visits(context),
            decoding_meter.seconds / cpu_seconds,
        )


def measure_ingestion(scene: Footage, detector_size: int) -> Measurement:
    with _open_warm_context(scene, detector_size) as (context, stream_id):
        start = time.process_time()
        list(
            Ingestion(context, stream_id).run(
                [Clip(scene.build_video(fixtures.DIRECTORY), _START_TIME, scene.seconds)]
            )
        )
        return Measurement(
            1000 * (time.process_time() - start) / scene.seconds, _list_visits(context)
        )


def measure_detection(scene: Footage, detector_size: int, images: list[ImageArray]) -> float:
    with _open_warm_context(scene, detector_size) as (context, _), share_cores():
        return measure_median_milliseconds(context.detectors.default.detect, images * 4)


@contextmanager
def _open_warm_context(scene: Footage, detector_size: int) -> Iterator[tuple[AppContext, int]]:
    """The models are compiled before the timing starts, as the baseline's are."""
    with (
        TemporaryDirectory() as directory,
        closing(
            fixtures.open_context(
                fixtures.copy_data_directory(scene.seed, Path(directory)), detector_size
            )
        ) as context,
    ):
        background = scene.background
        with share_cores():
            recognizer = context.get_recognizer()
            recognizer.traits.compute_appearances(recognizer.embed_crops([background]))
            for detector in (
                full_size_detector := context.detectors.default,
                full_size_detector.with_scale(0.5),
            ):
                detector.detect(background)
        yield context, context.registry.streams.save_camera(Camera(scene.name))


def _list_visits(context: AppContext) -> list[Visit]:
    with context.registry.database.begin_read() as session:
        rows = [(r.animal_id, r.started_at, r.ended_at) for r in session.query(SightingRow)]
    labels = context.registry.animals.get_labels({animal_id for animal_id, *_ in rows if animal_id})
    return [
        Visit(
            int(labels[animal_id].tag) if animal_id else None,
            *(t.timestamp() - _START_TIME for t in span),
        )
        for animal_id, *span in rows
    ]
