from pathlib import Path
from typing import Annotated, Literal

from pydantic_core import to_json
from typer import Argument, Option

from herdsight.app.settings import Settings, SettingsError, load_settings
from herdsight.cli import options
from herdsight.cli.terminal import print_message, print_table


def evaluate(
    protocol: Literal["five-photo", "later-day", "paper", "wildlife", "pipeline", "tracking"],
    dataset: Annotated[
        Path, Argument(help="A folder with a metadata.csv, or for tracking a video.")
    ],
    labels: Annotated[
        Path | None,
        Option(exists=True, dir_okay=False, help="For tracking: the video's MOT labels."),
    ] = None,
    fps: Annotated[float, Option(min=0.1, help="For tracking: frames to analyse per second.")] = 3,
    data: options.Data = None,
    models: Annotated[
        list[str] | None, Option("--model", help="A finished model to score. Repeatable.")
    ] = None,
    recipes: Annotated[
        list[str] | None,
        Option("--recipe", help="'RECIPE key=value ...', trained anew for each run. Repeatable."),
    ] = None,
    runs: Annotated[int, Option(min=1, help="Seeded draws or trainings.")] = 10,
    out: Annotated[
        Path | None,
        Option(help="Where results.json and report.html go.", show_default="runs/PROTOCOL-DATASET"),
    ] = None,
    detector: options.Detector = None,
    device: options.Device = None,
    config: options.Config = None,
) -> None:
    """Score models or recipes on labelled photos, or the tracker on a labelled video."""
    settings = load_settings(config, data=data, detector=detector, device=device)
    out = out or Path("runs", f"{protocol}-{dataset.resolve().name}")
    if (protocol == "tracking") != (labels is not None):
        raise SettingsError("tracking needs --labels, and no other protocol takes them")
    if labels:
        return _evaluate_tracking(settings, dataset, labels, fps, out)
    from herdsight.evaluation import runner
    from herdsight_models.training.device import set_training_device

    if recipes:
        set_training_device(settings.training_device)
    models = models or ([] if recipes else [settings.model])
    summary = runner.run_evaluation(settings, protocol, dataset, models, recipes or [], runs, out)
    names = summary.figure_names
    rows = ([r.name, *(r.figures.get(name, "") for name in names)] for r in summary.results)
    print_table(["%", *names], rows)
    for warning in summary.warnings:
        print_message(f"Warning: {warning}")
    print_message(f"Wrote {out / 'results.json'} and {out / 'report.html'}")


def _evaluate_tracking(
    settings: Settings, video: Path, labels: Path, fps: float, output_directory: Path
) -> None:
    from herdsight.app.container import open_context_or_empty
    from herdsight.evaluation.tracking import evaluate_tracking

    with open_context_or_empty(settings) as context:
        scores = evaluate_tracking(context, video, labels, fps)
    print_table(
        ["IDF1", "HOTA", "identity switches"],
        [(f"{scores.idf1:.3f}", f"{scores.hota:.3f}", scores.identity_switches)],
    )
    rows = (
        (cow.label, cow.labelled_minutes, cow.tracked_minutes, cow.error_minutes)
        for cow in scores.cows
    )
    print_table(["cow", "labelled minutes", "tracked minutes", "error"], rows)
    output_directory.mkdir(parents=True, exist_ok=True)
    (file := output_directory / "results.json").write_bytes(to_json(scores, indent=2))
    print_message(f"Wrote {file}")
