"""Generated footage of fixed cameras, with the ground truth of each walk.

It is encoded as by a camera: H.264 at a constant bit rate, with no B-frames and a keyframe every
two seconds, with sensor noise and a timestamp overlay. A seed sets the background, the herd and the
walks.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

import av
import cv2
import numpy as np
from numpy.random import Generator

from benchmarks.speed.scenery import Sprite, render_background
from herdsight_models.arrays import ImageArray
from herdsight_models.synthetic.coats import Coat

FPS, ENROLLED_COUNT, UNKNOWN_COUNT = 25, 20, 4
TEST_SEED = 7  # the seed for the results. Settings were chosen on 1
_VIEW_METERS, _SPRITE_METERS = 9, 3.2  # the view's width at the nearest row, and a sprite's
_ROWS = ((0.27, 0.7), (0.5, 0.85), (0.76, 1))  # each row's y fraction and scale
_STRIDE_METERS, _PHASE_COUNT = 1.4, 20  # of one stride
_NOISE_SIGMA = 2.5  # grey levels


@dataclass(frozen=True)
class Walk:
    cow: int  # from `ENROLLED_COUNT` up, a cow that is not enrolled
    row: int
    rightwards: bool
    start: float
    speed: float  # metres a second
    pause_seconds: float = 0  # seconds for which she stands halfway

    @property
    def distance(self) -> float:
        return _VIEW_METERS / _ROWS[self.row][1] + _SPRITE_METERS

    @property
    def end(self) -> float:
        return self.start + self.distance / self.speed + self.pause_seconds

    def get_progress(self, time: float) -> tuple[float, float]:
        """Return the meters walked and the stride phase, which also varies during a pause."""
        paused_seconds = np.clip(
            time - self.start - self.distance / 2 / self.speed, 0, self.pause_seconds
        )
        meters = (time - self.start - paused_seconds) * self.speed
        return meters, meters / _STRIDE_METERS + 0.15 * np.sin(
            np.pi * max(paused_seconds % 8 - 7, 0)
        )


@dataclass(frozen=True)
class Footage:
    name: str
    seed: int
    height: int
    seconds: int
    walks: list[Walk]

    @property
    def width(self) -> int:
        return self.height * 16 // 9

    def build_video(self, directory: Path) -> Path:
        """Encode the video into `directory`, unless it is already there."""
        path = directory / f"{self.name}-{self.seed}.mp4"
        if not path.exists():
            directory.mkdir(parents=True, exist_ok=True)
            with av.open(partial_path := path.with_suffix(".partial"), "w", "mp4") as container:
                kilobits = 2000 if self.height < 1080 else 4000
                rate_control = f"bitrate={kilobits}:vbv-maxrate={kilobits}:vbv-bufsize={kilobits}"
                encoder_parameters = (
                    f"keyint={2 * FPS}:scenecut=0:bframes=0:threads=1:{rate_control}"
                )
                options = {
                    "preset": "superfast",
                    "tune": "zerolatency",
                    "x264-params": encoder_parameters,
                }
                stream = container.add_stream("libx264", FPS, options)
                stream.width, stream.height = self.width, self.height
                for image in self._render_frames():
                    planes = cv2.cvtColor(image, cv2.COLOR_RGB2YUV_I420)
                    container.mux(stream.encode(av.VideoFrame.from_ndarray(planes, "yuv420p")))
                container.mux(stream.encode())
            partial_path.replace(path)
        return path

    def read_keyframes(self, directory: Path) -> list[ImageArray]:
        """Return 12 keyframes from the start."""
        with av.open(self.build_video(directory)) as container:
            container.streams.video[0].codec_context.skip_frame = "NONKEY"
            frames = islice(container.decode(video=0), 1, 13)
            return [np.asarray(frame.to_ndarray(format="rgb24")) for frame in frames]

    def render_portraits(self, cow: int) -> Iterator[ImageArray]:
        """Yield four crops of each side of `cow`, from other walks than those in the video."""
        rng = np.random.default_rng([self.seed, cow])
        for index in range(8):
            scale, image = self.width / _VIEW_METERS, self.background.copy()
            walk = int(rng.integers(10**7, 10**8))
            sprite = Sprite.render(
                self._sample_coat(cow), walk, rng.random(), index % 2 == 0, scale
            )
            box = sprite.paste(image, *rng.uniform(0.3, 0.7, 2) * (self.width, self.height))
            assert box
            yield image[int(box[1]) : int(box[3]), int(box[0]) : int(box[2])]

    @cached_property
    def background(self) -> ImageArray:
        return render_background(np.random.default_rng(self.seed), self.width, self.height)

    def _sample_coat(self, cow: int) -> Coat:
        return Coat.sample(np.random.default_rng([self.seed, cow, 0]))

    def _render_frames(self) -> Iterator[ImageArray]:
        rng = np.random.default_rng(self.seed)
        grain = rng.normal(0, _NOISE_SIGMA, (self.height // 2 + 64, self.width // 2 + 64))
        grain = cv2.resize(grain, None, fx=2, fy=2).round().astype(np.int8)
        noise, sprites = cv2.merge([grain] * 3), dict[tuple[Walk, int], Sprite]()
        for time in np.arange(self.seconds * FPS) / FPS:
            image = self.background.copy()
            active_walks = [walk for walk in self.walks if walk.start <= time < walk.end]
            sprites = {key: pose for key, pose in sprites.items() if key[0] in active_walks}
            for walk in sorted(active_walks, key=lambda walk: walk.row):
                (y_fraction, row_scale), (meters, phase) = _ROWS[walk.row], walk.get_progress(time)
                scale, step = (
                    row_scale * self.width / _VIEW_METERS,
                    int(phase * _PHASE_COUNT) % _PHASE_COUNT,
                )
                if (walk, step) not in sprites:
                    appearance_seed = 1000 * self.seed + self.walks.index(walk) + self.height
                    coat = self._sample_coat(walk.cow)
                    sprites[walk, step] = Sprite.render(
                        coat, appearance_seed, step / _PHASE_COUNT, walk.rightwards, scale
                    )
                x = (meters - _SPRITE_METERS / 2) * scale
                sprites[walk, step].paste(
                    image, x if walk.rightwards else self.width - x, y_fraction * self.height
                )
            top, left = rng.integers(0, 128, 2)
            shifted = noise[top : top + self.height, left : left + self.width]
            image = cv2.add(image, shifted, dtype=cv2.CV_8U)
            timestamp, size = (
                f"2026-05-04 06:{int(time + 45) // 60:02}:{int(time + 45) % 60:02}",
                self.height / 720,
            )
            origin = (round(20 * size), round(40 * size))
            yield cv2.putText(
                image, timestamp, origin, cv2.FONT_HERSHEY_SIMPLEX, size, (255,) * 3, 3
            )


def create_busy_footage(seed: int, seconds: int = 60) -> Footage:
    """720p. Each of three rows nearly always has a cow, who walks, hurries or stops on the way."""
    rng, walks = np.random.default_rng(seed), []
    cows = _cycle_cows(rng)
    for row in range(len(_ROWS)):
        time = rng.uniform(0, 2)
        while time < seconds - 6:
            speed = rng.uniform(3, 4) if rng.random() < 0.15 else rng.uniform(0.9, 1.6)
            pause_seconds = rng.uniform(2, 6) if rng.random() < 0.25 else 0
            walks.append(Walk(next(cows), row, rng.random() < 0.5, time, speed, pause_seconds))
            time = walks[-1].end + rng.uniform(-1, 1)
    return Footage("busy", seed, 720, seconds, walks)


def create_mixed_footage(seed: int) -> Footage:
    """1080p, with cows moving for 30 of 150 seconds: two cross, one rests on her way, one runs."""
    rng = np.random.default_rng(seed)
    cows, delays = _cycle_cows(rng), rng.uniform(0, 2, 3)
    walks = [
        Walk(next(cows), 0, True, 10 + delays[0], 1.15),
        Walk(next(cows), 2, False, 12 + delays[0], 1.2),
        Walk(next(cows), 1, False, 50 + delays[1], 1.06, pause_seconds=40),
        Walk(next(cows), 2, True, 126 + delays[2], 4),
    ]
    return Footage("mix", seed, 1080, 150, walks)


def create_quiet_footage(seed: int) -> Footage:
    return Footage("quiet", seed, 1080, 60, [])


def _cycle_cows(rng: Generator) -> Iterator[int]:
    return iter(np.tile(rng.permutation(ENROLLED_COUNT + UNKNOWN_COUNT), 9).tolist())
