from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from herdsight.app.settings import load_settings
from herdsight.cli import options


def train(
    source: Annotated[
        str,
        Argument(help="Crops in a folder per animal, a metadata.csv, 'gallery' or 'generated'."),
    ],
    out: Annotated[Path, Option(file_okay=False, help="The model folder to write.")],
    recipe: Annotated[
        str | None,
        Option(
            help="adapt, multi-view, opencows2020, wildlife, starter, or a TOML file.",
            show_default="adapt; starter for 'generated'",
        ),
    ] = None,
    changes: Annotated[
        list[str] | None, Option("--set", help="Change the recipe: key=value.")
    ] = None,
    split: options.Split = None,
    data: options.Data = None,
    device: options.TrainingDevice = None,
    config: options.Config = None,
) -> None:
    """Train a model for `serve --model`. Run it again after a kill, and it goes on."""
    settings = load_settings(config, data=data, device=device)
    from herdsight_models.training.device import set_training_device
    from herdsight_models.training.embedder.recipe import load_recipe

    set_training_device(settings.training_device)
    is_generated = source == "generated"
    loaded_recipe = load_recipe(recipe or ("starter" if is_generated else "adapt"), changes or [])

    from herdsight.evaluation.model_writing import train_on_generated, train_on_photos
    from herdsight.evaluation.training_data import load_gallery_samples, load_training_samples
    from herdsight_models.embedding.embedding_cache import EmbeddingCache
    from herdsight_models.runtime.model_cache import ModelCache
    from herdsight_models.training.embedder.trainer import Trainer

    caches = ModelCache(settings.cache), EmbeddingCache(settings.cache / "vectors")
    if is_generated:
        train_on_generated(Trainer(loaded_recipe, *caches), out)
        return
    from_gallery = source == "gallery"
    samples = (
        load_gallery_samples(settings)
        if from_gallery
        else load_training_samples(Path(source), split)
    )
    train_on_photos(Trainer(loaded_recipe, *caches), samples, out)
