"""Flags that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

Data = Annotated[Path | None, Option(help="The data folder.", show_default="herdsight-data")]
Config = Annotated[
    Path | None, Option(help="A TOML file of settings.", show_default="DATA/herdsight.toml")
]
Host = Annotated[str | None, Option(help="The address to listen on.", show_default="127.0.0.1")]
Port = Annotated[int | None, Option(help="The port to listen on.", show_default="8000")]
Detector = Annotated[
    str | None,
    Option(help="yolov5s, detr, a trained detector's name, or an Ultralytics .pt or .onnx file."),
]
Model = Annotated[
    str | None,
    Option(help="starter, resnet50, dinov2-small, or a model folder.", show_default="starter"),
]
Device = Annotated[str | None, Option(help="cpu or cuda.", show_default="cpu")]
TrainingDevice = Annotated[
    str | None, Option(help="cpu or cuda.", show_default="a GPU, if one works")
]
Cropped = Annotated[bool, Option("--cropped", help="Each image is the animal: skip detection.")]
Split = Annotated[str | None, Option(help="Only the rows of metadata.csv with this split.")]
