"""`herdsight train-detector` on `pen` and `passage`, then the pipeline protocol on `pen`.

Arguments choose among the two, and may give the minutes: `pen=20`.
"""

import sys
import time
from pathlib import Path

from benchmarks.evaluating import RUNS_DIRECTORY, evaluate_models
from herdsight.app.settings import load_settings
from tests.support.data import DATA
from tests.support.service import run_command

FARM = RUNS_DIRECTORY / "detectors"
MINUTES = {"pen": 6, "passage": 5}


def train_detector(
    name: str, source: Path, minutes: float, start: Path | str = "scratch", *extra_options: object
) -> Path:
    """The detector's folder. One that an earlier run made is used again."""
    directory = FARM / "detectors" / name
    if not directory.exists():
        start_time, options = (
            time.monotonic(),
            ["--minutes", minutes, "--start-from", start, *extra_options],
        )
        print(
            run_command("train-detector", source, "--name", name, "--data", FARM, *options).stdout
        )
        print(f"{name}: {(time.monotonic() - start_time) / 60:.1f} minutes in all")
    print((directory / "report.json").read_text(), flush=True)
    return directory


if __name__ == "__main__":
    for argument in sys.argv[1:] or ["pen", "passage"]:
        name, _, minutes = argument.partition("=")
        train_detector(name, DATA / name, float(minutes or MINUTES[name]))
        if name == "pen":
            settings = load_settings(data=FARM, detector=name)
            evaluate_models(
                "pipeline", "pipeline", DATA / name, ["starter"], runs=1, settings=settings
            )
