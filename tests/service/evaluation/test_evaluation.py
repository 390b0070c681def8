import json
import re
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pytorch_metric_learning.evaluation import AccuracyCalculator
from scipy import stats

from herdsight.app.settings import Settings
from herdsight.evaluation.comparison import estimate_mean
from herdsight.evaluation.embedding import SampleEmbedder
from herdsight.evaluation.retrieval import compute_retrieval_metrics
from herdsight.evaluation.runner import run_evaluation
from herdsight.evaluation.trial import Trial
from herdsight_gallery.reid.embedding import Embedding, normalize_rows
from herdsight_models.datasets import Sample
from tests.support.data import load_samples_by_animal, write_metadata
from tests.support.embeddings import STRICT_TRAITS
from tests.support.service import run_command

TINY = "wildlife size=64 steps=5 batch=16 photos_per_animal=4"


def create_named_samples(identities, directory=Path()):
    return [Sample(str(item), directory / f"{row}.png") for row, item in enumerate(identities)]


def select_few_samples(name, splits, animals, photos):
    return [
        sample
        for split in splits
        for animal_items in list(load_samples_by_animal(name, split).values())[:animals]
        for sample in animal_items[:photos]
    ]


@given(st.integers(0, 2**32))
def test_retrieval_figures_equal_the_librarys(seed):
    rng = np.random.default_rng(seed)
    labels = rng.integers(0, 5, 30)
    crops = [Embedding.from_features(vector) for vector in rng.normal(size=(30, 8))]
    vectors = normalize_rows(np.concatenate([crop.features for crop in crops]))
    model, samples = SampleEmbedder(STRICT_TRAITS, lambda *_: crops), create_named_samples(labels)
    actual = compute_retrieval_metrics(Trial(model, samples, samples, np.eye(30, dtype=bool)))
    expected = ("precision_at_1", "mean_average_precision_at_r")
    reference = AccuracyCalculator(expected, device=torch.device("cpu")).get_accuracy(
        vectors, labels
    )
    assert list(actual.values()) == pytest.approx([reference[name] for name in expected])


def test_intervals_and_p_values_are_students():
    runs, best = [0.60, 0.64, 0.61, 0.66], [0.66, 0.65, 0.69, 0.70]
    result, expected = estimate_mean(runs, best), stats.ttest_1samp(runs, 0).confidence_interval()
    assert result.mean + result.interval == pytest.approx(expected.high)
    assert result.p_against_best == pytest.approx(stats.ttest_rel(runs, best).pvalue)
    assert estimate_mean(best, best).p_against_best is None


def test_the_command_writes_json_and_a_report_that_stands_alone(data_directory, tmp_path):
    selected = select_few_samples("opencows2020", ("train", "test"), 9, 6)
    directory = write_metadata(tmp_path, selected, lambda identity: f"<script>${identity}^$")
    result = run_command(
        "evaluate", "five-photo", directory, "--runs", 3, "--out", tmp_path / "out"
    )
    summary = json.loads((tmp_path / "out" / "results.json").read_text())
    assert [result["name"] for result in summary["results"]] == ["starter", "raw pixels"]
    figures = summary["results"][0]["figures"]
    assert len(figures["strangers named"]["runs"]) == 3
    assert figures["top-1"]["mean"] > 0.4
    assert f"{100 * figures['top-1']['mean']:.1f}" in result.stdout
    report = (tmp_path / "out" / "report.html").read_text()
    assert report.count("data:image/png") == 3
    assert "data:image/jpeg" in report
    assert "<script>" not in report
    assert not re.search(r'(src|href)="(?!data:)', report)


def test_near_duplicates_across_a_split_are_reported(data_directory, tmp_path):
    train = select_few_samples("opencows2020", ["train"], 5, 3)
    repeated = [Sample(s.identity, s.path, columns={**s.columns, "split": "test"}) for s in train]
    directory = write_metadata(tmp_path, train + repeated)
    summary = run_evaluation(Settings(), "five-photo", directory, [], [], 1, tmp_path)
    assert "12 of 15 queries have a near-duplicate" in summary.warnings[0]


@pytest.mark.parametrize(
    ("protocol", "name", "splits", "recipes", "figure"),
    [
        ("later-day", "holstein-faces", ("enroll", "query", "stranger"), [], "top-1, colour"),
        ("paper", "opencows2020", ("train", "test"), [TINY], "5-NN accuracy, unseen"),
        ("wildlife", "nyala", ("train", "test"), [TINY], "Recall@1, other encounters"),
    ],
)
def test_protocols_run_on_real_photos(
    data_directory, tmp_path, protocol, name, splits, recipes, figure
):
    directory = write_metadata(tmp_path, select_few_samples(name, splits, 8, 5))
    summary = run_evaluation(Settings(), protocol, directory, ["starter"], recipes, 2, tmp_path)
    assert len(summary.results) == len(recipes) + 2
    assert all(0 <= result.figures[figure].mean <= 1 for result in summary.results)
    assert len(summary.results[0].figures[figure].runs) == (2 if recipes else 1)
