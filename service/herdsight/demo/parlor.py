"""A generated farm that enrolls itself. Detection, tracking, pairing and naming are the real ones.

Nobody has enrolled a photo. For two days a tag reader has stood at the parlour's exit, with a clock
that is wrong, and a second camera has seen the cows' other side further down the passage.
"""

import logging
import threading
import time
from datetime import datetime, timedelta
from functools import partial
from itertools import count

import numpy as np
from tqdm import tqdm

from herdsight.app.container import AppContext
from herdsight.jobs.self_enrollment import SelfEnrollment
from herdsight.photos.uploads import PhotoUpload
from herdsight.tracking.external_tracks import add_external_track
from herdsight.video.streams.manager import StreamManager
from herdsight.video.streams.runner import StreamRunner
from herdsight_gallery.activity.streams import Camera
from herdsight_gallery.db.tables import get_utc_now
from herdsight_models.imaging.decoding import Photo, encode_jpeg
from herdsight_models.synthetic.coats import Coat
from herdsight_models.synthetic.lane import WIDTH, Lane

_BREEDS = ("holstein", "red pied", "holstein", "simmental", "holstein")
_GROUP = "Milking"
_UNLISTED_COW = 3  # this one is missing from the herd list
_MILKINGS, _CROPS = 4, 2
_READER_AHEAD, _PASSAGE_SECONDS = timedelta(seconds=90), 40
_WALK_SECONDS, _PAUSE_SECONDS, _FPS = 6, (2, 9), 5

log = logging.getLogger(__name__)


class DemoParlor:
    def __init__(self, context: AppContext) -> None:
        self._context, self._rng, self._lane = context, np.random.default_rng(5), Lane()
        self._coats = [Coat.sample(self._rng, breed) for breed in _BREEDS]
        self._eids = [f"999{cow + 1:012d}" for cow in range(len(_BREEDS))]  # 999 marks a test tag
        self._walks = count()
        self._exit = context.registry.streams.save_camera(
            Camera("Generated parlour exit", fps=_FPS, groups=[_GROUP])
        )
        self._passage = context.registry.streams.save_camera(
            Camera("Generated passage", fps=_FPS, groups=[_GROUP])
        )

    def simulate_milkings(self) -> None:
        """With other walks than the cameras will show."""
        registry, self_enrollment = self._context.registry, SelfEnrollment(self._context)
        for cow, (eid, breed) in enumerate(zip(self._eids, _BREEDS, strict=True)):
            if cow != _UNLISTED_COW:
                added = registry.photos.enroll_photos(f"generated-{cow + 1}", [], breed, eid)
                registry.animals.update_animal(added.animal.id, {"group": _GROUP})
        for milking in tqdm(range(_MILKINGS), "Generating two days", unit="milking"):
            moment, reads = get_utc_now() - timedelta(hours=12 * (_MILKINGS - milking)), []
            for cow in self._rng.permutation(len(_BREEDS)):
                moment += timedelta(seconds=self._rng.uniform(15, 90))
                later = moment + timedelta(seconds=self._rng.normal(_PASSAGE_SECONDS, 2))
                self._simulate_pass(self._exit, cow, moment)
                self._simulate_pass(self._passage, cow, later)
                reads.append((self._eids[cow], moment + _READER_AHEAD))
            registry.reads.add_reads(self._exit, None, reads)
            if milking % 2:
                self_enrollment.process_backlog()
                self._context.wait_until_indexed()

    def start_cameras(self, streams: StreamManager) -> None:
        for stream_id in (self._exit, self._passage):
            runner = streams.get_stream(stream_id)
            assert isinstance(runner, StreamRunner)
            push_frames = partial(self._push_frames, runner, far_side=stream_id == self._passage)
            threading.Thread(target=push_frames, daemon=True).start()
        log.info(
            "All that this demo shows is generated. Today lists a cow who is off her feed. "
            "The tag reader has enrolled the parlour's cows. "
            "Review offers one cow whose tag is unknown, and the other side of the rest."
        )

    def _simulate_pass(self, stream_id: int, cow: int, start: datetime) -> None:
        walk, crops = next(self._walks), []
        for shot in range(_CROPS):
            progress, far_side = (shot + 0.5) / _CROPS, stream_id == self._passage
            image, _ = self._lane.render_cutout(self._coats[cow], walk, progress, far_side)
            crops.append(PhotoUpload("generated", partial(encode_jpeg, image, WIDTH), cropped=True))
        add_external_track(
            self._context, stream_id, start, start + timedelta(seconds=_WALK_SECONDS), crops
        )

    def _push_frames(self, runner: StreamRunner, far_side: bool) -> None:
        """Both cameras see the same cows, at an uneven pace, from which links can be learned."""
        rng, start = np.random.default_rng(0), time.monotonic() + _PASSAGE_SECONDS * far_side
        for turn in count():
            coat, walk = self._coats[turn % len(self._coats)], 1000 + 2 * turn + far_side
            while (progress := (time.monotonic() - start) / _WALK_SECONDS) < 1:
                runner.frames.put(partial(self._render_photo, coat, walk, progress, far_side))
                time.sleep(1 / _FPS)
            start += _WALK_SECONDS + rng.uniform(*_PAUSE_SECONDS)

    def _render_photo(self, coat: Coat, walk: int, progress: float, far_side: bool) -> Photo:
        if progress < 0:
            return Photo.from_image(self._lane.render_background())
        return Photo.from_image(self._lane.render_frame(coat, walk, progress, far_side))
