"""The cattle paper's protocol, with the starter as it is shipped."""

from benchmarks.evaluating import evaluate_models
from tests.support.data import DATA

if __name__ == "__main__":
    evaluate_models("paper", "paper", DATA / "opencows2020", ["starter"], runs=1)
