"""Video files of generated cows, and a detector for them."""

import av
import numpy as np

from herdsight_models.detection.detector import Detection
from tests.support.scripted import ScriptedDetector


class LeftPositionDetector:
    """Detects a cow at the scripted detector's left position, also after compression."""

    min_score = 0.5

    def detect_batch(self, images, min_score):
        box = (40, 40, 200, 200)
        return [[Detection(box, 0.9)] * int(image[40:200, 40:200].std() > 9) for image in images]


def render_frame(tag):
    return ScriptedDetector().create_image(**({"left": tag} if tag else {}))


def write_video(path, tags, container_format=None, codec="libx264", **metadata):
    """Two frames a second, and a second for each tag."""
    path.parent.mkdir(exist_ok=True)
    with av.open(path, "w", container_format) as container:
        container.metadata.update(metadata)
        options = {"preset": "ultrafast"} | (
            {"x265-params": "log-level=none"} if codec == "libx265" else {}
        )
        stream = container.add_stream(codec, 2, options, width=480, height=240)
        for tag in np.repeat(tags, 2):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(render_frame(tag), "rgb24")))
        container.mux(stream.encode())
    return path
