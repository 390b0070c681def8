"""A track as an array of timed boxes and postures: simplification, encoding and resampling."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Posture = Literal["standing", "lying"]
POSTURES: tuple[Posture | None, ...] = (None, "standing", "lying")  # indexed by the stored code
UNKNOWN_CODE, STANDING_CODE, LYING_CODE = range(3)

# `time` is in Unix seconds. `box` is x1, y1, x2, y2 in fractions of the frame's sides.
POINT_DTYPE = np.dtype([("time", "f8"), ("box", "f4", 4), ("posture", "u1")])
_STORED_DTYPE = np.dtype([("milliseconds", "<u4"), ("box", "<u2", 4), ("posture", "u1")])
_BOX_SCALE = 2**16 - 1
_TOLERANCE = 0.06  # of the box's width and height

type TrackPoints = NDArray[np.void]


class TrackPoint(NamedTuple):
    time: float
    box: tuple[float, float, float, float]
    posture: Posture | None = None


def to_array(points: Iterable[TrackPoint]) -> TrackPoints:
    rows = [(point.time, point.box, POSTURES.index(point.posture)) for point in points]
    return np.array(rows, POINT_DTYPE)


def append_simplified(stored: TrackPoints, new: TrackPoints) -> TrackPoints:
    """Append `new` through a dead-band filter, so that a resting cow costs two points.

    The last point is always kept. It is dropped later if both it and the line that replaces it are
    within the tolerance of the point before it, so interpolation is off by at most twice that.
    """
    kept = list(stored[-2:])
    for point in new:
        if len(kept) > 1 and _is_within_tolerance(kept[-2], kept[-1]):
            (anchor, last), crossing = kept[-2:], kept[-2].copy()
            fraction = (last["time"] - anchor["time"]) / (point["time"] - anchor["time"])
            crossing["box"] += fraction * (point["box"] - anchor["box"])
            if _is_within_tolerance(anchor, crossing):
                kept.pop()
        kept.append(point)
    return np.concatenate([stored[:-2], np.array(kept, POINT_DTYPE)])


def resample_points(points: TrackPoints, times: NDArray) -> TrackPoints:
    """Interpolate the boxes linearly at `times`. A posture holds until the next point."""
    result = np.empty(len(times), POINT_DTYPE)
    result["time"] = times
    for side in range(4):
        result["box"][:, side] = np.interp(times, points["time"], points["box"][:, side])
    previous = np.searchsorted(points["time"], times, "right") - 1
    result["posture"] = points["posture"][previous.clip(0)]
    return result


def encode_points(points: TrackPoints, start: float) -> bytes:
    encoded = np.empty(len(points), _STORED_DTYPE)
    encoded["milliseconds"] = np.rint((points["time"] - start).clip(0) * 1000)
    encoded["box"] = np.rint(points["box"].clip(0, 1) * _BOX_SCALE)
    encoded["posture"] = points["posture"]
    return encoded.tobytes()


def decode_points(data: bytes, start: float) -> TrackPoints:
    encoded = np.frombuffer(data, _STORED_DTYPE)
    points = np.empty(len(encoded), POINT_DTYPE)
    points["time"] = start + encoded["milliseconds"] / 1000
    points["box"], points["posture"] = encoded["box"] / _BOX_SCALE, encoded["posture"]
    return points


def _is_within_tolerance(anchor: np.void, point: np.void) -> bool:
    x1, y1, x2, y2 = anchor["box"].tolist()
    limits = _TOLERANCE * np.array([x2 - x1, y2 - y1] * 2)
    is_near = (abs(point["box"] - anchor["box"]) <= limits).all()
    return bool(is_near and point["posture"] == anchor["posture"])
