"""A generated pen with zones and two weeks of tracks, in which one cow is off her feed.

The past tracks come straight from the generator, and everything else is derived from them as on a
farm. The live camera runs the real pipeline.
"""

import time
from functools import partial

import numpy as np
from tqdm import tqdm

from herdsight.app.container import AppContext
from herdsight.jobs.periodic import PeriodicScheduler
from herdsight.photos.enrollment import enroll_uploads
from herdsight.photos.uploads import PhotoUpload
from herdsight.video.streams.manager import StreamManager
from herdsight.video.streams.runner import StreamRunner
from herdsight_gallery.activity.sighting_reports import AppearanceMatch, SightingReport
from herdsight_gallery.activity.streams import Camera
from herdsight_gallery.activity.track_points import TrackPoint
from herdsight_gallery.activity.zones import ZoneKind
from herdsight_gallery.db.tables import to_datetime
from herdsight_models.imaging.decoding import Photo, encode_jpeg
from herdsight_models.imaging.preprocessing import crop_image
from herdsight_models.synthetic.behavior import DAY_SECONDS, generate_bouts
from herdsight_models.synthetic.coats import Coat
from herdsight_models.synthetic.pen import ZONES, Pen

_COW_COUNT, _HISTORY_DAYS, _GROUP = 7, 14, "Pen 1"
_ILL_COW, _ILL_FEEDING_FACTOR = 2, 0.3
_PHOTO_COUNT, _FPS = 5, 1
_ZONE_NAMES: dict[ZoneKind, str] = {"feed": "Feed fence", "water": "Trough", "cubicle": "Cubicles"}


class DemoPen:
    def __init__(self, context: AppContext) -> None:
        self._context, rng = context, np.random.default_rng(7)
        factors: list[list[dict[str, float]]] = [
            [{} for _ in range(_HISTORY_DAYS + 2)] for _ in range(_COW_COUNT)
        ]
        for day in factors[_ILL_COW][_HISTORY_DAYS - 1 :]:
            day["feeding"] = _ILL_FEEDING_FACTOR
        coats = [Coat.sample(rng, "holstein") for _ in range(_COW_COUNT)]
        self._pen = Pen(coats, [generate_bouts(rng, days) for days in factors])
        self._origin = time.time() - _HISTORY_DAYS * DAY_SECONDS
        self._stream_id = context.registry.streams.save_camera(
            Camera("Generated pen", fps=_FPS, groups=[_GROUP])
        )

    def simulate_fortnight(self) -> None:
        registry, pen = self._context.registry, self._pen
        for kind, name in _ZONE_NAMES.items():
            registry.zones.add_zone(self._stream_id, name, False, ZONES[kind], kind)
        matches = [self._enroll_cow(index) for index in range(_COW_COUNT)]
        for day in tqdm(range(_HISTORY_DAYS), "Generating two weeks", unit="day"):
            start, end = day * DAY_SECONDS, (day + 1) * DAY_SECONDS
            reports = [
                SightingReport(
                    self._origin + start,
                    self._origin + end,
                    match,
                    finished=True,
                    points=self._build_track(index, start, end),
                    frame_size=(pen.width, pen.height),
                )
                for index, match in enumerate(matches)
            ]
            span = to_datetime(self._origin + start), to_datetime(self._origin + end)
            registry.sighting_reports.add_recording(self._stream_id, span, reports, 0, lambda *_: 0)
        self._context.wait_until_indexed()

    def start_camera(self, streams: StreamManager) -> None:
        runner = streams.get_stream(self._stream_id)
        assert isinstance(runner, StreamRunner)

        def render_photo() -> Photo:
            return Photo.from_image(self._pen.render_frame(time.time() - self._origin)[0])

        scheduler = PeriodicScheduler()
        scheduler.add_task("generated pen", partial(runner.frames.put, render_photo), 1 / _FPS)
        scheduler.start()

    def _enroll_cow(self, index: int) -> AppearanceMatch:
        uploads = []
        for waypoint in self._pen.waypoints[index][:_PHOTO_COUNT]:
            image, states = self._pen.render_frame(waypoint.time)
            uploads.append(
                PhotoUpload(
                    "generated",
                    partial(encode_jpeg, crop_image(image, states[index].box), 640),
                    cropped=True,
                )
            )
        animal = enroll_uploads(self._context, f"generated-{101 + index}", uploads).animal
        self._context.registry.animals.update_animal(animal.id, {"group": _GROUP})
        return AppearanceMatch(animal.id, 1, 1, animal.newest_photo, is_accepted=True)

    def _build_track(self, index: int, start: float, end: float) -> tuple[TrackPoint, ...]:
        pen, points = self._pen, []
        corners = (
            moment
            for waypoint in pen.waypoints[index]
            for moment in (waypoint.time, waypoint.until - 1, waypoint.until)
        )
        for moment in sorted({start, end, *(moment for moment in corners if start < moment < end)}):
            state = pen.get_state(index, moment)
            x1, y1, x2, y2 = np.divide(state.box, (pen.width, pen.height) * 2).tolist()
            points.append(TrackPoint(self._origin + moment, (x1, y1, x2, y2), state.posture))
        return tuple(points)
