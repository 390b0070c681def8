"""The wildlife paper's tables, and our best recipe, chosen on a part of the training animals."""

import csv
from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.evaluating import evaluate_models
from tests.support.data import DATA, load_samples_by_animal

PAPER = "wildlife mixed_precision=false"
LOSSES = ("triplet-semi-hard", "proxy-nca", "multi-center-agent")
BACKBONES = ["resnet18.a1_in1k", "densenet201.tv_in1k"]
CANDIDATES = [
    f"{PAPER} backbone={backbone} loss=multi-center-agent loss_options.centers_per_class=3 "
    f"dimensions=512 learning_rate={rate} loss_learning_rate=1e-2 epochs=10 schedule=one-cycle"
    for backbone in BACKBONES
    for rate in (1e-4, 1e-3)
]


def select_best_recipe(name: str) -> str:
    """Every third training animal stands in for the test animals."""
    with TemporaryDirectory() as temporary:
        table = Path(temporary, "metadata.csv")
        with table.open("w", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(["identity", "path", "split"])
            for index, (animal, samples) in enumerate(
                load_samples_by_animal(name, "train").items()
            ):
                split = "train" if index % 3 else "test"
                writer.writerows([animal, sample.path, split] for sample in samples)
        summary = evaluate_models(
            f"{name}-validation", "wildlife", table, recipes=CANDIDATES, runs=2
        )
    results = [result for result in summary.results if result.name in CANDIDATES]
    return max(results, key=lambda result: result.figures["Recall@1"].mean).name


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--backbones", nargs="+", default=BACKBONES)
    backbones = parser.parse_args().backbones
    for species in ("nyala", "lion"):
        table = [
            f"{PAPER} backbone={backbone} loss={loss}" for backbone in backbones for loss in LOSSES
        ]
        evaluate_models(
            species, "wildlife", DATA / species, recipes=[select_best_recipe(species), *table]
        )
