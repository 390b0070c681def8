"""Recognizes photos and videos by content, since recorders use arbitrary file names."""

from collections.abc import Sequence
from pathlib import Path

from herdsight.video.recordings import video_files
from herdsight_models.datasets import SkippedSample
from herdsight_models.imaging import decoding
from herdsight_models.photo_directories import list_visible_files

_SIDECAR_SUFFIXES = (".lrv", ".lrf", ".thm")


def find_media(paths: Sequence[Path]) -> tuple[list[Path], list[SkippedSample]]:
    """Return the media files, damaged ones included, and the skipped files."""
    files, skipped, media_suffixes = [], [], decoding.SUFFIXES | video_files.SUFFIXES
    for path in paths:
        for file in list_visible_files(path) if path.is_dir() else [path]:
            expected = file is path or file.suffix.lower() in media_suffixes
            if file.is_file() and (expected or is_photo(file) or video_files.is_video(file)):
                files.append(file)
            else:
                skipped.append(
                    SkippedSample(format_path(file), "it is neither a photo nor a video")
                )
    # A GoPro's proxy GL010043.LRV belongs to GX010043.MP4.
    originals = {
        _get_sidecar_key(file) for file in files if file.suffix.lower() not in _SIDECAR_SUFFIXES
    }
    sidecars = {
        file
        for file in files
        if file.suffix.lower() in _SIDECAR_SUFFIXES and _get_sidecar_key(file) in originals
    }
    skipped += [
        SkippedSample(format_path(file), "it is a sidecar: a preview of another file")
        for file in sorted(sidecars)
    ]
    return [file for file in files if file not in sidecars], skipped


def _get_sidecar_key(file: Path) -> tuple[Path, str]:
    return file.parent, file.stem[2:].lower()


def is_photo(path: Path) -> bool:
    suffix = path.suffix.lower()
    if suffix in (".mjpeg", ".mjpg"):  # concatenated JPEGs have a photo's signature
        return False
    return decoding.has_photo_signature(path) or (
        suffix in decoding.SUFFIXES and not video_files.is_video(path)
    )


def format_path(path: Path) -> str:
    return str(path).encode(errors="replace").decode()
