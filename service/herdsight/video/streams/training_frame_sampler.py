"""Keeps a small, diverse sample of a camera's frames for training a detector."""

import math
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

import cv2
import numpy as np
from numpy.typing import NDArray

from herdsight.app.disk import DiskMonitor
from herdsight_gallery.activity.camera_frames import CameraFrame, CameraFrameRepository
from herdsight_models.arrays import ImageArray
from herdsight_models.imaging.decoding import encode_jpeg
from herdsight_models.imaging.preprocessing import is_infrared, resize_image

_MAX_SIDE, _GRID = 1280, (32, 18)
_MIN_GRAY_DIFFERENCE = 12
_MIN_CHANGED_CELLS = 4  # a printed clock changes fewer
_FILLING_INTERVAL_SECONDS, _FULL_INTERVAL_SECONDS = 2, 30
_MAX_FRAME_AGE = timedelta(days=30)  # the bedding, the light and the herd have changed by then


class TrainingFrameSampler:
    """Day and night each get half of `max_frames`. Labeled frames do not count."""

    def __init__(
        self, frames: CameraFrameRepository, disk: DiskMonitor, stream_id: int, max_frames: int
    ) -> None:
        self._frames, self._disk = frames, disk
        self._stream_id, self._capacity = stream_id, max_frames // 2
        self._due, self._last_thumbnail = -math.inf, b""

    def offer_frame(self, image: ImageArray, time: float) -> None:
        # An earlier time is a clock step.
        if self._due - _FULL_INTERVAL_SECONDS <= time < self._due:
            return
        self._due, thumbnail = time + _FILLING_INTERVAL_SECONDS, _create_thumbnail(image)
        if (
            self._last_thumbnail
            and _count_changed_cells([self._last_thumbnail], [thumbnail]) < _MIN_CHANGED_CELLS
        ):
            return
        self._last_thumbnail, infrared = thumbnail, is_infrared(image)
        taken_at = datetime.fromtimestamp(time, UTC)
        unlabeled = [
            frame for frame in self._frames.list_frames(self._stream_id) if frame.boxes is None
        ]
        peers = [frame for frame in unlabeled if frame.infrared == infrared]
        if len(peers) >= self._capacity:
            self._due = time + _FULL_INTERVAL_SECONDS
        if surplus := peers[: max(len(peers) - self._capacity, 0)]:  # the setting was lowered
            self._frames.discard_frames([frame.id for frame in surplus])
            return
        novelty = _count_changed_cells([thumbnail], [frame.thumbnail for frame in peers]).min(
            initial=999
        )
        if not self._capacity or novelty < _MIN_CHANGED_CELLS or self._disk.is_nearly_full():
            return
        if len(peers) == self._capacity:
            if not (evicted := _select_frame_to_evict(peers, int(novelty), taken_at)):
                return
            self._frames.discard_frames([evicted.id])
        self._frames.add_frame(
            self._stream_id, taken_at, infrared, thumbnail, encode_jpeg(image, _MAX_SIDE)
        )


def _select_frame_to_evict(
    frames: Sequence[CameraFrame], novelty: int, now: datetime
) -> CameraFrame | None:
    """Return a stale frame, or one closer to another than `novelty`, or None."""
    if now - frames[0].taken_at > _MAX_FRAME_AGE:
        return frames[0]
    thumbnails = [frame.thumbnail for frame in frames]
    distances = _count_changed_cells(thumbnails, thumbnails)
    np.fill_diagonal(distances, math.prod(_GRID))
    nearest = distances.min(axis=1)
    return frames[int(nearest.argmin())] if nearest.min() < novelty else None


def _create_thumbnail(image: ImageArray) -> bytes:
    return cv2.cvtColor(resize_image(image, *_GRID), cv2.COLOR_RGB2GRAY).tobytes()


def _count_changed_cells(first: Sequence[bytes], second: Sequence[bytes]) -> NDArray[np.intp]:
    """Count for each pair of thumbnails, ignoring a global change of brightness."""
    rows, columns = _subtract_median(first), _subtract_median(second)
    return np.array(
        [np.count_nonzero(abs(columns - row) > _MIN_GRAY_DIFFERENCE, axis=1) for row in rows]
    )


def _subtract_median(thumbnails: Sequence[bytes]) -> NDArray[np.float32]:
    cells = np.frombuffer(b"".join(thumbnails), np.uint8).reshape(-1, math.prod(_GRID))
    return cells.astype(np.float32) - np.median(cells, axis=1, keepdims=True).astype(np.float32)
