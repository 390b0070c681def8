import signal
import sys
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Option

from herdsight.app import log_config
from herdsight.app.settings import load_settings
from herdsight.cli import options


def serve(
    data: options.Data = None,
    host: options.Host = None,
    port: options.Port = None,
    detector: options.Detector = None,
    model: options.Model = None,
    device: options.Device = None,
    config: options.Config = None,
    play: Annotated[
        list[Path] | None,
        Option(exists=True, dir_okay=False, help="A video for a camera to play in a loop."),
    ] = None,
) -> None:
    """Run the service."""
    settings = load_settings(
        config, data=data, host=host, port=port, detector=detector, model=model, device=device
    )
    log_config.configure_logging(settings.log_format == "json")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    from herdsight import server
    from herdsight.app.container import AppContext
    from herdsight.video.streams.file_playback import start_playback

    with closing(AppContext(settings, defer_tuning=True)) as context:
        server.serve(context, [partial(start_playback, path) for path in play or ()])
