"""The starter model beside the stock networks, with no adaptation."""

from benchmarks.evaluating import STOCK_MODELS, evaluate_models
from tests.support.data import DATA

if __name__ == "__main__":
    evaluate_models("five-photo", "five-photo", DATA / "opencows2020", ["starter", *STOCK_MODELS])
    evaluate_models("later-day", "later-day", DATA / "holstein-faces", ["starter", *STOCK_MODELS])
