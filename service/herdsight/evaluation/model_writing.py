"""`herdsight train`: from a recipe and photos, or synthetic cattle, to a model directory."""

import hashlib
import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from matplotlib.figure import Figure

from herdsight.evaluation.embedding import train_embedder, wrap_trainer
from herdsight.evaluation.protocols import compute_naming_rates
from herdsight_gallery.reid.acceptance import AcceptanceThresholds
from herdsight_gallery.reid.calibration import (
    ErrorRates,
    calibrate_thresholds,
    compute_outcomes,
    estimate_prior,
)
from herdsight_gallery.reid.cross_validation import cross_validate
from herdsight_gallery.reid.gallery_photo import PhotosByAnimal
from herdsight_gallery.reid.model_traits import ModelTraits
from herdsight_models.datasets import Sample
from herdsight_models.errors import ModelError
from herdsight_models.model_directory import ModelDirectory, ModelThresholds
from herdsight_models.synthetic.herd import write_herd
from herdsight_models.training.embedder.trainer import Trainer
from herdsight_models.training.loop import Checkpoint, get_rank

_MIN_HELD_OUT_ANIMALS = 2
_IMPOSTOR_QUANTILE = 0.98
_SYNTHETIC_DATA_DESCRIPTION = "generated cattle only"

log = logging.getLogger(__name__)


def train_on_photos(trainer: Trainer, samples: Sequence[Sample], output_directory: Path) -> None:
    recipe = trainer.recipe
    animals = sorted({sample.identity for sample in samples})
    held_out_count = max(round(recipe.held_out * len(animals)), _MIN_HELD_OUT_ANIMALS)
    if len(animals) - held_out_count < 2:
        raise ModelError(
            f"{len(animals)} animals are too few: two must be left to learn from "
            f"after {held_out_count} are held out to set the limits"
        )
    held_out = set(
        np.random.default_rng(recipe.seed).choice(animals, held_out_count, replace=False)
    )
    training_set = [sample for sample in samples if sample.identity not in held_out]
    photos = [(sample.identity, sample.path.name, sample.box) for sample in training_set]
    checkpoint = _create_checkpoint(
        trainer, output_directory, hashlib.sha256(repr(photos).encode()).hexdigest()
    )
    losses = train_embedder(trainer, training_set, checkpoint)
    if get_rank() == 0:
        data_description = f"{len(training_set)} photos of {len(animals) - held_out_count} animals"
        _write_model_directory(
            trainer, output_directory, data_description, losses, samples, held_out
        )


def train_on_generated(trainer: Trainer, output_directory: Path) -> None:
    losses = trainer.train_on_synthetic(_create_checkpoint(trainer, output_directory, "generated"))
    if get_rank() == 0:
        description = _SYNTHETIC_DATA_DESCRIPTION
        if trainer.recipe.barn_cows and trainer.recipe.scene_photos:
            description += ", with shapes and backgrounds from photos"
        with TemporaryDirectory() as temporary:
            herd = write_herd(
                Path(temporary),
                trainer.recipe.seed + 1,
                animal_count=min(4 + len(losses), 40),
                photo_count=6,
            )
            held_out = {sample.identity for sample in herd}
            _write_model_directory(trainer, output_directory, description, losses, herd, held_out)


def _create_checkpoint(
    trainer: Trainer, output_directory: Path, data_description: str
) -> Checkpoint:
    if ModelDirectory(output_directory).spec_path.exists():
        raise ModelError(f"{output_directory} already holds a model: choose another output folder")
    recipe = trainer.recipe.model_dump_json(exclude={"checkpoint_seconds", "limits"})
    return Checkpoint(output_directory / "checkpoint.pt", f"{recipe} {data_description}")


def _write_model_directory(
    trainer: Trainer,
    output_directory: Path,
    data_description: str,
    losses: list[float],
    samples: Sequence[Sample],
    held_out: set[str],
) -> None:
    directory, recipe = ModelDirectory(output_directory), trainer.recipe
    log.info("Trying the model on %d animals that it has not seen", len(held_out))
    embedder = wrap_trainer(trainer)
    training_indices = {
        index for index, sample in enumerate(samples) if sample.identity not in held_out
    }
    traits = replace(embedder.traits, training_set=training_indices, trained_offset=None)
    model_thresholds, rates = _calibrate_on_held_out(
        embedder.embed_samples(samples), traits, recipe.limits
    )
    agreement = trainer.export_model(directory, samples[:8])
    _write_loss_curve(output_directory, losses)
    (output_directory / "recipe.json").write_text(
        recipe.model_dump_json(indent=2) + "\n", encoding="utf-8"
    )
    name = output_directory.resolve().name
    card = _render_model_card(
        name,
        trainer,
        data_description,
        len(losses),
        agreement,
        model_thresholds,
        len(held_out),
        rates,
    )
    directory.card_path.write_text(card, encoding="utf-8")
    # Written last, because its presence marks the directory as a complete model.
    knows_real_animals = (
        not data_description.startswith(_SYNTHETIC_DATA_DESCRIPTION)
        or trainer.spec.knows_real_animals
    )
    changes = {"name": name, "limits": model_thresholds, "knows_real_animals": knows_real_animals}
    directory.write_spec(trainer.spec.model_copy(update=changes))
    (output_directory / "checkpoint.pt").unlink()
    log.info("%s", card)


def _calibrate_on_held_out(
    herd: PhotosByAnimal, traits: ModelTraits, fixed_thresholds: ModelThresholds | None
) -> tuple[ModelThresholds, dict[str, float]]:
    """Return thresholds and naming rates, from cross-validation on the held-out animals."""
    results = cross_validate(herd, traits)
    if (model_thresholds := fixed_thresholds) is None:
        rule = estimate_prior(results, ErrorRates())
        rule = rule.with_offset(-traits.compute_size_offset(len(herd)))
        appearances = traits.compute_appearances([photos[0].embedding for photos in herd.values()])
        impostor_similarities = (appearances @ appearances.T)[np.triu_indices(len(appearances), 1)]
        model_thresholds = ModelThresholds(
            **vars(rule),
            photos_scored=traits.scoring.photos_scored,
            growth=traits.growth,
            distance_penalty=traits.scoring.distance_penalty,
            selectivity=traits.scoring.selectivity,
            usual_score=traits.scoring.usual_score,
            min_resemblance=round(float(np.quantile(impostor_similarities, _IMPOSTOR_QUANTILE)), 4),
        )
    prior = AcceptanceThresholds(
        model_thresholds.min_similarity,
        model_thresholds.min_margin,
        model_thresholds.min_confidence,
    )
    thresholds = calibrate_thresholds([], len(herd), replace(traits, prior=prior), ErrorRates())
    return model_thresholds, compute_naming_rates(
        compute_outcomes([result for result in results if not result.vote], thresholds)
    )


def _write_loss_curve(output_directory: Path, losses: list[float]) -> None:
    steps = np.arange(1, len(losses) + 1)
    table = np.column_stack([steps, losses])
    np.savetxt(
        output_directory / "loss.csv", table, ["%d", "%.5f"], ",", header="step,loss", comments=""
    )
    window = max(len(losses) // 50, 1)
    figure = Figure((7, 4), layout="constrained")
    axes = figure.add_subplot(xlabel="step", ylabel="training loss")
    axes.plot(steps, losses, alpha=0.25)
    axes.plot(steps[window - 1 :], np.convolve(losses, np.ones(window) / window, "valid"), "C0")
    figure.savefig(output_directory / "loss.png")


def _render_model_card(
    name: str,
    trainer: Trainer,
    data_description: str,
    steps: int,
    agreement: float,
    model_thresholds: ModelThresholds,
    held_out: int,
    rates: dict[str, float],
) -> str:
    recipe, size = trainer.recipe, trainer.preprocessing.size
    source = "set by the recipe" if recipe.limits else "chosen on the held-out animals"
    architecture = trainer.network.architecture
    rows = {
        "Network": f"{architecture.backbone}, {trainer.network.dimensions} dimensions",
        "Input": f"{size}×{size} RGB crop, seen at {size // architecture.shrink} px",
        "Started from": recipe.start_from or "timm's published weights",
        "Trained on": data_description,
        "Training": f"{recipe.loss} loss, {steps} steps of {recipe.batch}, seed {recipe.seed}",
        "ONNX against torch": f"cosine {agreement:.5f} or more",
        "Limits": f"{model_thresholds}, {source}",
        **{f"{key}, {held_out} held-out animals": f"{value:.1%}" for key, value in rates.items()},
    }
    table = "\n".join(f"| {key} | {value} |" for key, value in rows.items())
    return (
        f"# {name}\n\n| | |\n|---|---|\n{table}\n\nThe held-out animals come from the same source "
        "as the training photos, so the rates are optimistic: measure with `herdsight evaluate`.\n"
    )
