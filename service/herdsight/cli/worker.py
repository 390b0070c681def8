import signal
import sys
from typing import Annotated

from typer import Option

from herdsight.app import log_config
from herdsight.app.settings import load_settings
from herdsight.cli import options


def worker(
    join: Annotated[str | None, Option(help="HOST:PORT of the first node. None: be it.")] = None,
    listen: Annotated[str, Option(help="This node's address on a private network.")] = "127.0.0.1",
    port: Annotated[int, Option(min=1, max=65535, help="Where other nodes join the first.")] = 6379,
    data: options.Data = None,
    config: options.Config = None,
) -> None:
    """Run cameras on this machine, as a Ray node."""
    settings = load_settings(config, data=data)
    log_config.configure_logging(settings.log_format == "json")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    from herdsight.cluster.node import run_node

    run_node(settings, config, listen, port, join)
