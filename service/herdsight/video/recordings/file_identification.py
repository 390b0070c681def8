"""Identifies the cows in a photo or video file."""

from dataclasses import dataclass
from itertools import count
from pathlib import Path

from herdsight.app.container import AppContext
from herdsight.photos.annotation import annotate_image
from herdsight.photos.identification import Identified, identify_photo
from herdsight.video.recordings import video_files
from herdsight.video.recordings.media import format_path, is_photo
from herdsight_models.imaging import decoding


@dataclass(frozen=True)
class FileResult:
    file: str
    detections: list[Identified] | None = None
    visits: list[video_files.VideoSighting] | None = None
    error: str | None = None


def identify_file(
    context: AppContext, path: Path, cropped: bool, fps: float, output_directory: Path | None
) -> FileResult:
    name = format_path(path)
    try:
        if not is_photo(path):
            annotated_path = (
                _find_unused_path(output_directory, path.stem, ".mp4") if output_directory else None
            )
            visits, problem = video_files.identify_video(context, path, fps, annotated_path)
            return FileResult(name, visits=visits, error=problem)
        photo = decoding.decode_photo(decoding.read_photo_bytes(path))
    except decoding.PhotoError as error:
        return FileResult(name, error=str(error))
    detections = identify_photo(context, photo, cropped)
    if output_directory:
        jpeg = decoding.encode_jpeg(annotate_image(photo, detections), 4000)
        _find_unused_path(output_directory, path.stem, ".jpg").write_bytes(jpeg)
    return FileResult(name, detections=detections)


def _find_unused_path(directory: Path, stem: str, suffix: str) -> Path:
    """Never overwrite a file, which could be the original."""
    directory.mkdir(parents=True, exist_ok=True)
    paths = (
        directory / f"{stem}{f'-{number}' if number > 1 else ''}{suffix}" for number in count(1)
    )
    return next(path for path in paths if not path.exists())
