import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from herdsight.app.settings import load_settings
from herdsight.cli import options
from herdsight.cli.terminal import print_table

_CLEARLY_WORSE = 0.7  # of the AP50; a teacher always scores high on its own labels


def train_detector(
    source: Annotated[
        str,
        Argument(
            help="Frames with YOLO or COCO boxes, unlabelled frames and videos, or 'generated'."
        ),
    ],
    name: Annotated[str, Option(help="What streams and --detector will call it.")] = "farm",
    minutes: Annotated[float, Option(min=0.1, max=10_000, help="How long to train.")] = 35,
    epochs: Annotated[
        int | None, Option(min=1, help="Passes over the frames, in place of --minutes.")
    ] = None,
    size: Annotated[
        int | None,
        Option(min=64, max=2048, help="The input's longer side.", show_default="by the cows' size"),
    ] = None,
    start_from: Annotated[
        str | None,
        Option(
            help="A .pt file, or 'scratch'.", show_default="the published YOLOv5s, if reachable"
        ),
    ] = None,
    classes: Annotated[
        list[str] | None,
        Option("--class", help="A class of the boxes that is cows.", show_default="by its name"),
    ] = None,
    photos: Annotated[
        list[Path] | None,
        Option(exists=True, file_okay=False, help="For 'generated': a set of photos to mix in."),
    ] = None,
    weights: Annotated[
        list[float] | None,
        Option("--weight", min=1e-6, help="How often each set is drawn.", show_default="equally"),
    ] = None,
    steps: Annotated[int | None, Option(min=1, help="For 'generated': how long to train.")] = None,
    batch: Annotated[int | None, Option(min=4, help="For 'generated': images a step.")] = None,
    data: options.Data = None,
    detector: options.Detector = None,
    device: options.TrainingDevice = None,
    config: options.Config = None,
) -> None:
    """Train a YOLOv5s for this farm's cameras, and compare it with the current detector."""
    settings = load_settings(config, data=data, detector=detector, device=device)
    if source == "generated":
        if not photos or len(weights or photos) != len(photos):
            raise BadParameter(
                "give at least one, and a --weight for all or none", param_hint="--photos"
            )
    elif not Path(source).exists():
        raise BadParameter(f"{source} does not exist", param_hint="SOURCE")
    from herdsight.jobs import detector_training
    from herdsight_models.training.detector.fitting import TrainingBudget
    from herdsight_models.training.device import set_training_device

    set_training_device(settings.training_device)
    if source == "generated" and photos:
        photo_sets = dict(zip(photos, weights or [1] * len(photos), strict=True))
        with redirect_stdout(sys.stderr):
            path = detector_training.train_general_detector(
                settings, name, photo_sets, size, steps, batch
            )
        print(f"Wrote {path}. Give a stream the detector '{name}' to use it.")
        return
    with redirect_stdout(sys.stderr):
        report = detector_training.train_detector(
            settings, Path(source), name, size, start_from, TrainingBudget(epochs, minutes), classes
        )
    print_table(
        [f"on {report.tests} held-out frames ({report.labels})", "AP50"], report.ap50.items()
    )
    print(f"It runs as {report.runs_as}. Give a stream the detector '{name}' to use it.")
    current, *_, served = report.ap50.values()
    if served < _CLEARLY_WORSE * current:
        print("But it does clearly worse than the current one: train longer, or on more frames.")
