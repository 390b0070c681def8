from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from pydantic_core import to_json
from tqdm import tqdm
from typer import Argument, Exit, Option

from herdsight.app.settings import SettingsError, load_settings
from herdsight.cli import options
from herdsight.cli.terminal import print_message, print_table

if TYPE_CHECKING:
    from herdsight.video.recordings.file_identification import FileResult


def identify(
    paths: Annotated[list[Path], Argument(exists=True, help="Photos, videos and folders.")],
    as_json: Annotated[bool, Option("--json", help="Print JSON instead of a table.")] = False,
    annotated: Annotated[
        Path | None, Option(file_okay=False, help="A folder for copies with boxes and names.")
    ] = None,
    cropped: options.Cropped = False,
    fps: Annotated[float, Option(min=0.01, help="Frames to analyse per second of video.")] = 3,
    data: options.Data = None,
    detector: options.Detector = None,
    model: options.Model = None,
    device: options.Device = None,
    config: options.Config = None,
) -> None:
    """Say who is in photos and videos. Stores nothing."""
    settings = load_settings(config, data=data, detector=detector, model=model, device=device)
    from herdsight.app.container import open_context_or_empty
    from herdsight.app.data_directory import has_gallery
    from herdsight.video.recordings.file_identification import identify_file
    from herdsight.video.recordings.media import find_media

    files, other_files = find_media(paths)
    for skipped in other_files:
        print_message(f"Left out {skipped.source}: {skipped.reason}")
    if not files:
        raise SettingsError("there is no photo or video in those folders")
    if not has_gallery(settings):
        print_message(f"{settings.data} holds no gallery, so every cow is unknown")
    with open_context_or_empty(settings) as context:
        context.wait_until_indexed()
        progress = tqdm(files, "Identifying", unit="file", delay=2)
        results = [identify_file(context, file, cropped, fps, annotated) for file in progress]
    if as_json:
        print(to_json(results, indent=2).decode())
    else:
        rows = (row for result in results for row in _format_rows(result))
        print_table(("file", "where", "animal", "similarity", "nearest"), rows)
    for result in results:
        if result.error:
            print_message(f"{result.file}: {result.error}")
    if any(result.error for result in results):
        raise Exit(1)


def _format_rows(result: FileResult) -> Iterator[tuple[object, ...]]:
    for detection in result.detections or []:
        box, nearest = [round(side) for side in detection.box], next(iter(detection.candidates), "")
        yield (
            result.file,
            box,
            detection.animal or "unknown",
            _format_similarity(detection.similarity),
            nearest,
        )
    for sighting in result.visits or []:
        span = f"{sighting.start:.1f} s to {sighting.end:.1f} s"
        yield (
            result.file,
            span,
            sighting.animal or "unknown",
            _format_similarity(sighting.similarity),
            "",
        )
    if not (result.detections or result.visits):
        yield result.file, "", "unreadable" if result.error else "no animal found", "", ""


def _format_similarity(similarity: float | None) -> str:
    return "" if similarity is None else f"{similarity:.2f}"
