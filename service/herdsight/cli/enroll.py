from contextlib import closing
from pathlib import Path
from typing import Annotated

from tqdm import tqdm
from typer import Argument, Exit

from herdsight.app.settings import load_settings
from herdsight.cli import options
from herdsight.cli.terminal import escape_unprintable


def enroll(
    folder: Annotated[Path, Argument(help="A folder for each cow in it, or a metadata.csv.")],
    cropped: options.Cropped = False,
    split: options.Split = None,
    data: options.Data = None,
    detector: options.Detector = None,
    model: options.Model = None,
    device: options.Device = None,
    config: options.Config = None,
) -> None:
    """Enroll a folder of photos. It is safe to run again, and while the service runs."""
    settings = load_settings(config, data=data, detector=detector, model=model, device=device)
    from herdsight.app.container import AppContext
    from herdsight.photos.bulk_enrollment import enroll_samples
    from herdsight.records.datasets import read_dataset

    dataset = read_dataset(folder, split)
    with closing(AppContext(settings)) as context:
        summary = enroll_samples(context, tqdm(dataset.samples, "Enrolling", unit="photo"), cropped)
    skipped = dataset.skipped + summary.skipped
    for entry in skipped:
        print(escape_unprintable(f"Skipped {entry.source}: {entry.reason}"))
    print(
        f"Enrolled {summary.added} photos of {len(summary.animals)} animals; "
        f"{summary.already_there} were already there; skipped {len(skipped)}."
    )
    if not summary.animals:
        raise Exit(1)
