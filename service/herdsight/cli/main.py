import logging
import signal
import sys
from importlib.metadata import version
from typing import Annotated

from typer import Exit, Option, Typer

from herdsight.app import log_config
from herdsight.app.settings import SettingsError
from herdsight.cli.adapt import adapt
from herdsight.cli.backup import backup, move_to_postgres, restore
from herdsight.cli.demo import demo
from herdsight.cli.doctor import doctor
from herdsight.cli.enroll import enroll
from herdsight.cli.evaluate import evaluate
from herdsight.cli.identify import identify
from herdsight.cli.ingest import ingest
from herdsight.cli.serve import serve
from herdsight.cli.terminal import print_message
from herdsight.cli.train import train
from herdsight.cli.train_detector import train_detector
from herdsight.cli.worker import worker
from herdsight_gallery.errors import GalleryError
from herdsight_models.datasets import DatasetError
from herdsight_models.errors import ModelError
from herdsight_models.imaging.decoding import PhotoError

app = Typer(
    help="Tells a farm which cow is in front of which camera.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    serve,
    demo,
    enroll,
    identify,
    ingest,
    adapt,
    train,
    train_detector,
    evaluate,
    backup,
    restore,
    move_to_postgres,
    worker,
    doctor,
):
    app.command()(command)


def print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"herdsight {version('herdsight')}")
        raise Exit


@app.callback()
def read_global_options(
    _: Annotated[
        bool, Option("--version", callback=print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    log_config.configure_logging()
    # Raise SystemExit, so that temporary directories and partial files are removed.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        app()
    except (SettingsError, GalleryError, DatasetError, ModelError, PhotoError, OSError) as error:
        if log_config.is_json_logging():
            logging.getLogger(__name__).error("%s", error)
        else:
            print_message(f"Error: {error}")
        sys.exit(1)
