"""Logs go to standard error, as text or as one JSON object a line."""

import logging

from pythonjsonlogger.json import JsonFormatter


def configure_logging(as_json: bool = False) -> None:
    handler = logging.StreamHandler()
    field_names = {"levelname": "level", "name": "logger", "timestamp": "time"}
    handler.setFormatter(
        JsonFormatter(
            "%(levelname)s %(name)s %(message)s", rename_fields=field_names, timestamp=True
        )
        if as_json
        else logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S")
    )
    logging.basicConfig(handlers=[handler], force=True)
    logging.captureWarnings(True)
    for package in ("herdsight", "herdsight_gallery", "herdsight_models"):
        logging.getLogger(package).setLevel(logging.INFO)


def is_json_logging() -> bool:
    return any(isinstance(handler.formatter, JsonFormatter) for handler in logging.root.handlers)
