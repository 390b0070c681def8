from contextlib import closing
from datetime import datetime, timedelta
from pathlib import Path
from typing import Annotated, Literal

from tqdm import tqdm
from typer import Argument, BadParameter, Exit, Option

from herdsight.app.settings import SettingsError, load_settings
from herdsight.cli import options
from herdsight.cli.terminal import escape_unprintable


def _parse_time(text: str) -> datetime:
    try:
        if 1970 < (timestamp := datetime.fromisoformat(text)).year < 9999:
            return timestamp
    except ValueError:
        pass
    raise BadParameter("write it as 2026-03-14T06:30:00")


def ingest(
    paths: Annotated[list[Path], Argument(exists=True, help="Videos, and folders of them.")],
    camera: Annotated[str, Option(help="The camera that recorded them. A new name adds one.")],
    start: Annotated[
        datetime | None,
        Option(parser=_parse_time, metavar="TIME", help="For files whose names hold no time."),
    ] = None,
    interval: Annotated[
        float | None, Option(min=0.1, help="Seconds between photos that hold no time.")
    ] = None,
    time_source: Annotated[
        Literal["name", "start", "metadata"] | None,
        Option(help="Take every file's time from this alone. `start` overrules the names."),
    ] = None,
    date_order: Annotated[
        Literal["day first", "month first"] | None, Option(help="For names such as 06-01-2027.")
    ] = None,
    replace: Annotated[
        bool,
        Option("--replace", help="First delete what is stored of these files and their times."),
    ] = False,
    fps: Annotated[float, Option(min=0.1, help="Frames to analyse per second of video.")] = 3,
    data: options.Data = None,
    detector: options.Detector = None,
    model: options.Model = None,
    device: options.Device = None,
    config: options.Config = None,
) -> None:
    """Put videos and time-lapse photos into the records. It is safe to stop and to run again."""
    settings = load_settings(config, data=data, detector=detector, model=model, device=device)
    from herdsight.app.container import AppContext
    from herdsight.video.recordings import ingestion
    from herdsight.video.recordings.clips import TimeOptions, build_clips
    from herdsight.video.recordings.media import find_media

    files, other_files = find_media(paths)
    if not (files or other_files):
        raise SettingsError("there is no photo or video in those folders")
    with closing(AppContext(settings)) as context:
        zone = context.registry.preferences.get_preferences().zone
        clips, untimed = build_clips(
            files, zone, TimeOptions(start, interval, time_source, date_order)
        )
        for entry in (*other_files, *untimed):
            print(escape_unprintable(f"Left out {entry.source}: {entry.reason}"), flush=True)
        bar_format = "{l_bar}{bar}| {elapsed}, {remaining} to go"
        with tqdm(
            desc="Taking in", total=1, bar_format=bar_format, mininterval=1, disable=not clips
        ) as bar:
            tally = ingestion.ingest_clips(
                context, camera, clips, fps, lambda progress: bar.update(progress - bar.n), replace
            )
    for item in tally.recordings:
        start_time = f"{item.start.astimezone(zone):%Y-%m-%d %H:%M:%S %Z}"
        source = "--start" if item.time_source == "start" else f"its {item.time_source}"
        print(escape_unprintable(f"{item.source} starts at {start_time}, by {source}"))
    for entry in tally.skipped:
        print(escape_unprintable(f"Left out {entry.source}: {entry.reason}"))
    print(
        f"Took in {tally.files} files, {timedelta(seconds=round(tally.seconds))} of footage, with "
        f"{tally.sightings} sightings; {tally.already_there} were already in the records; "
        f"left out {len(other_files) + len(untimed) + len(tally.skipped)}."
    )
    if untimed or tally.skipped or not clips:
        raise Exit(1)
