"""`serve --play`: a camera that plays a local video file in a loop, at its own speed."""

import logging
import threading
import time
from functools import partial
from pathlib import Path

from herdsight.app.settings import SettingsError
from herdsight.video.decoding import to_photo
from herdsight.video.recordings.video_files import decode_all_frames, read_duration
from herdsight.video.streams.manager import StreamManager
from herdsight.video.streams.runner import StreamRunner
from herdsight_gallery.errors import GalleryError
from herdsight_models.imaging.decoding import PhotoError

log = logging.getLogger(__name__)


def start_playback(path: Path, streams: StreamManager) -> None:
    """Push the frames to the stream named after the file, which is added if necessary."""
    try:
        read_duration(path)
    except PhotoError as error:
        raise SettingsError(f"--play {path}: {error}") from error
    stream = next((item for item in streams.list_streams() if item.camera.name == path.name), None)
    stream = stream or streams.add_stream({"name": path.name})
    if stream.camera.url:
        raise SettingsError(f"--play {path}: a camera with a URL is already named {path.name}")
    threading.Thread(target=_push_frames, args=(path, streams, stream.id), daemon=True).start()


def _push_frames(path: Path, streams: StreamManager, stream_id: int) -> None:
    try:
        while True:
            start_time, fps = time.monotonic(), streams.get_stream(stream_id).camera.fps
            for offset, frame, is_due in decode_all_frames(path, fps):
                if is_due:
                    time.sleep(max(start_time + offset - time.monotonic(), 0))
                    # Looked up for each frame, since a change of its settings replaces the runner.
                    if isinstance(runner := streams.get_stream(stream_id), StreamRunner):
                        runner.frames.put(partial(to_photo, frame))
            time.sleep(1 / fps)
    except (GalleryError, PhotoError) as error:
        log.warning("Stopped playing %s: %s", path, error)
