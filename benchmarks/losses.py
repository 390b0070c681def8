"""Every loss, the ablations and the number of centers, on one equal budget.

The budget is a 128-dimension layer on a frozen ImageNet ResNet50, for 300 steps of 64.
"""

from benchmarks.evaluating import evaluate_models
from tests.support.data import DATA

BUDGET = (
    "opencows2020 freeze=all augment=[] steps=300 photos_per_animal=4 schedule=one-cycle "
    "loss_learning_rate=1e-2 mixed_precision=false"
)
CENTERS = [f"loss_options.centers_per_class={count}" for count in (5, 1, 10, 20)]
ABLATIONS = ["loss_options.beta=0", "loss_options.beta=0 loss_options.centers_per_class=1"]
BASELINE_LOSSES = [
    f"loss={name}"
    for name in (
        "softtriple",
        "arcface",
        "proxy-nca",
        "softmax-reciprocal-triplet",
        "triplet-hard",
        "triplet-semi-hard",
        "contrastive",
    )
]

if __name__ == "__main__":
    recipes = [f"{BUDGET} {change}" for change in (*CENTERS, *ABLATIONS, *BASELINE_LOSSES)]
    evaluate_models("losses", "paper", DATA / "opencows2020", recipes=recipes, runs=5)
