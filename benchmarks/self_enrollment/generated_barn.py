"""Who walks where in the generated barn, and its videos. A seed decides all of it.

Thirty generated cows leave the parlour twice a day, the second time under infrared, some of them
side by side. The exit camera has the reader, a second overlaps it, and a third sees their other
side 40 seconds on.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import av
import cv2
import numpy as np

from herdsight_models.arrays import ImageArray
from herdsight_models.detection.detector import Detection
from herdsight_models.synthetic.coats import Coat
from herdsight_models.synthetic.lane import Lane
from tests.support.sightings import format_eid, get_time_at

COWS, FPS, WALK_SECONDS = 30, 2, 4
DELAYS = {"exit": 0, "overlapping": 1.5, "other side": 40}
CROWDING_RATE, MISS_RATE, SWAP_RATE, CLOCK_OFFSET_SECONDS = 0.15, 0.1, 0.03, 90
WIDTH, HEIGHT, SPEED, FLOOR = 480, 208, 75, (70, 130, 60)  # pixels, and pixels a second


@dataclass(frozen=True)
class Walk:
    cow: int
    start: float  # seconds after the first morning
    far_row: bool
    seed: int  # of its light, dirt and stance

    def get_position(self, time: float, width: int, height: int) -> tuple[int, int]:
        return 5 + int(SPEED * (time - self.start)), (115 if self.far_row else HEIGHT - 5) - height


@dataclass(frozen=True)
class Milking:
    walks: dict[str, list[Walk]]  # by camera
    videos: dict[str, Path]
    reads: list[tuple[str, datetime]]


class ForegroundDetector:
    """A background subtraction, which also merges cows who touch."""

    min_score = 0.5

    def detect_batch(self, images: Sequence[ImageArray], min_score: float) -> list[list[Detection]]:
        detections = []
        for image in images:
            change = cv2.absdiff(image, np.full_like(image, image[0, 0]))
            moving = (change.max(axis=2) > 14).astype(np.uint8)
            moving = cv2.morphologyEx(moving, cv2.MORPH_CLOSE, np.ones((5, 5), np.uint8))
            components = cv2.connectedComponentsWithStats(moving)[2][1:].tolist()
            detections.append(
                [
                    Detection((x, y, x + w, y + h), 0.9)
                    for x, y, w, h, area in components
                    if area > 900
                ]
            )
        return detections


class GeneratedBarn:
    def __init__(self, seed: int, videos: Path) -> None:
        """A video that is already in the directory `videos` is not rendered again."""
        self._rng, self._directory, self._lane = (
            np.random.default_rng(seed),
            videos / str(seed),
            Lane(),
        )
        self._coats = [Coat.sample(self._rng, "holstein") for _ in range(COWS)]
        self._milking_count = 0

    def generate_milking(self) -> Milking:
        rng, order = self._rng, self._rng.permutation(COWS)
        pauses = np.where(
            rng.random(COWS) < CROWDING_RATE,
            rng.uniform(0.5, 2, COWS),
            4 + rng.exponential(6, COWS),
        )
        starts, walks = 43_200 * self._milking_count + pauses.cumsum(), {}
        for camera, delay in DELAYS.items():
            arrivals = sorted(
                zip(starts + delay + rng.normal(0, delay / 20, COWS), order, strict=True)
            )
            seeds = rng.integers(2**31, size=COWS)
            walks[camera] = [
                Walk(cow, start, index % 2 == 0, seeds[index])
                for index, (start, cow) in enumerate(arrivals)
            ]
        videos = {
            camera: self._render_video(camera, camera_walks)
            for camera, camera_walks in walks.items()
        }
        for index in np.flatnonzero(rng.random(COWS - 1) < SWAP_RATE):
            order[[index, index + 1]] = order[[index + 1, index]]
        times = starts + CLOCK_OFFSET_SECONDS + rng.uniform(1, 3, COWS)
        reads = [
            (format_eid(cow), get_time_at(time)) for cow, time in zip(order, times, strict=True)
        ]
        self._milking_count += 1
        return Milking(walks, videos, [read for read in reads if rng.random() >= MISS_RATE])

    def _render_video(self, camera: str, walks: Sequence[Walk]) -> Path:
        first = int(walks[0].start) - 1
        file = self._directory / camera / f"{get_time_at(first):%Y%m%dT%H%M%SZ}.mp4"
        if not file.exists():
            file.parent.mkdir(parents=True, exist_ok=True)
            with av.open(partial := file.with_suffix(".partial"), "w", "mp4") as container:
                video = container.add_stream("libx264", FPS, {"preset": "ultrafast", "crf": "20"})
                video.width, video.height = WIDTH, HEIGHT
                for time in np.arange(first, walks[-1].start + WALK_SECONDS + 1, 1 / FPS):
                    image = self._render_frame(walks, time, far_side=camera == "other side")
                    container.mux(video.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
                container.mux(video.encode())
            partial.rename(file)
        return file

    def _render_frame(self, walks: Sequence[Walk], time: float, far_side: bool) -> ImageArray:
        image = np.full((HEIGHT, WIDTH, 3), FLOOR, np.uint8)
        for walk in sorted(walks, key=lambda walk: not walk.far_row):
            if 0 <= (progress := (time - walk.start) / WALK_SECONDS) < 1:
                cow, mask = self._lane.render_cutout(
                    self._coats[walk.cow], walk.seed, progress, far_side
                )
                x, y = walk.get_position(time, *mask.shape[::-1])
                region = image[y : y + len(mask), x : x + mask.shape[1]]
                np.copyto(region, cow[:, : region.shape[1]], where=mask[:, : region.shape[1], None])
        if self._milking_count % 2:
            return np.repeat((image @ (0.5, 0.25, 0.05)).astype(np.uint8)[..., None], 3, 2)
        return image
