"""Renders a self-contained HTML report: the table, three plots and the worst confusions."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jinja2 import Environment
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.manifold import TSNE

from herdsight.evaluation.comparison import EvaluationSummary, ModelResult
from herdsight.evaluation.retrieval import compute_ranks
from herdsight.evaluation.trial import IMPOSTOR, Trial
from herdsight_models.datasets import Sample
from herdsight_models.imaging.decoding import encode_jpeg

_MAX_PLOTTED_POINTS, _MAX_CONFUSIONS = 600, 12


@dataclass(frozen=True)
class Confusion:
    query: Sample
    taken_for: Sample
    similarity: float


def render_report(summary: EvaluationSummary, trials: Sequence[Trial]) -> str:
    pairs = list(zip(summary.results, trials, strict=True))
    with rc_context({"text.parse_math": False}):  # a name may hold dollar signs
        plots = {"CMC curve": _plot_cmc(pairs)}
        if (trials[0].query_ids == IMPOSTOR).any():
            plots["Right names against strangers named"] = _plot_open_set_curve(pairs)
        plots[f"Map of the embedding: {summary.results[0].name}"] = _plot_embedding(trials[0])
    template = (Path(__file__).parent / "report.html").read_text(encoding="utf-8")
    return (
        Environment(autoescape=True)
        .from_string(template)
        .render(
            summary=summary,
            plots=plots,
            confusions=_find_confusions(trials[0]),
            thumbnail=lambda sample: _to_data_url("jpeg", encode_jpeg(sample.load_image(), 180)),
        )
    )


def _to_data_url(image_format: str, data: bytes) -> str:
    return f"data:image/{image_format};base64,{base64.b64encode(data).decode()}"


def _create_axes(**labels: str) -> Axes:
    axes = Figure((6.4, 4.8), layout="constrained").add_subplot(**labels)
    axes.grid(alpha=0.3)
    return axes


def _render_png(axes: Axes) -> str:
    png, figure = io.BytesIO(), axes.get_figure(root=True)
    assert figure is not None
    figure.legend(loc="outside lower center", fontsize="x-small", frameon=False)
    figure.savefig(png, format="png", dpi=130)
    return _to_data_url("png", png.getvalue())


def _plot_cmc(pairs: Sequence[tuple[ModelResult, Trial]]) -> str:
    axes = _create_axes(xlabel="candidates considered", ylabel="right animal among them, %")
    for result, trial in pairs:
        if len(ranks := compute_ranks(trial)):
            depths = np.arange(1, min(len(set(trial.gallery_ids)), 20) + 1)
            axes.plot(depths, 100 * (ranks[:, None] <= depths).mean(axis=0), label=result.name)
    axes.locator_params("x", integer=True)
    return _render_png(axes)


def _plot_open_set_curve(pairs: Sequence[tuple[ModelResult, Trial]]) -> str:
    axes = _create_axes(xlabel="strangers named, %", ylabel="known animals named right, %")
    for result, trial in pairs:
        order = np.argsort([-match.similarity - match.margin for match in trial.matches])
        is_correct, is_impostor = (
            np.array([outcome.is_correct for outcome in trial.outcomes]),
            trial.query_ids == IMPOSTOR,
        )
        x = 100 * is_impostor[order].cumsum() / is_impostor.sum()
        y = 100 * is_correct[order].cumsum() / max((~is_impostor).sum(), 1)
        (line,) = axes.plot(x, y, label=result.name)
        # At the model's own thresholds.
        if {"strangers named", "named right"} <= result.figures.keys():
            point = [
                100 * result.figures[name].runs[0] for name in ("strangers named", "named right")
            ]
            axes.plot(*point, "o", color=line.get_color())
    axes.set_xlim(-0.5, 30)
    return _render_png(axes)


def _plot_embedding(trial: Trial) -> str:
    rows = np.random.default_rng(0).permutation(len(trial.queries))[:_MAX_PLOTTED_POINTS]
    vectors = np.array([trial.query_vectors[row][-1] for row in rows])
    points, truth = vectors[:, :2], trial.query_ids[rows]
    if len(rows) > 3:
        layout = TSNE(perplexity=min(20, len(rows) / 3), metric="cosine", random_state=0)
        points = layout.fit_transform(vectors)
    axes, is_known = _create_axes(), truth != IMPOSTOR
    x, y = points.T
    axes.scatter(
        x[is_known], y[is_known], 14, truth[is_known] % 20, cmap="tab20", label="known, by animal"
    )
    if not is_known.all():
        axes.scatter(x[~is_known], y[~is_known], 14, "black", marker="x", lw=0.7, label="strangers")
    axes.set(xticks=[], yticks=[])
    return _render_png(axes)


def _find_confusions(trial: Trial) -> list[Confusion]:
    """Return the wrong matches with the highest similarity, one for each pair of animals."""
    confusions = []
    for query, sample in enumerate(trial.queries):
        row = trial.compute_similarities(query)
        if (nearest := trial.gallery[int(row.argmax())]).identity != sample.identity:
            confusions.append(Confusion(sample, nearest, float(row.max())))
    confusions.sort(key=lambda confusion: confusion.similarity)
    worst = {frozenset((item.query.identity, item.taken_for.identity)): item for item in confusions}
    return sorted(worst.values(), key=lambda confusion: -confusion.similarity)[:_MAX_CONFUSIONS]
