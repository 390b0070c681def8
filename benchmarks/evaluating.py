"""`herdsight evaluate` on the real data sets, with the table as Markdown."""

from collections.abc import Sequence
from pathlib import Path

from benchmarks.tables import print_table
from herdsight.app.settings import Settings, load_settings
from herdsight.evaluation.comparison import Estimate, EvaluationSummary
from herdsight.evaluation.runner import run_evaluation
from tests.support.data import ROOT

RUNS_DIRECTORY = ROOT / "runs"
STOCK_MODELS = ("resnet50", "dinov2-small")


def evaluate_models(
    name: str,
    protocol: str,
    data: Path,
    models: Sequence[str] = (),
    recipes: Sequence[str] = (),
    runs: int = 10,
    settings: Settings | None = None,
) -> EvaluationSummary:
    summary = run_evaluation(
        settings or load_settings(), protocol, data, models, recipes, runs, RUNS_DIRECTORY / name
    )
    metrics = summary.figure_names
    rows = (
        [result.name, *(_format_cell(result.figures.get(metric)) for metric in metrics)]
        for result in summary.results
    )
    print_table(name, ["%", *metrics], rows)
    print(*summary.warnings, flush=True)
    return summary


def _format_cell(estimate: Estimate | None) -> str:
    if estimate is None:
        return ""
    p_value = estimate.p_against_best
    return f"{estimate}" + ("" if p_value is None else f" (p={p_value:.2g})")
