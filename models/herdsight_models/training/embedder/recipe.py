"""A training recipe: a TOML file, shipped or the user's own, with overrides on top."""

import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, ValidationError, ValidationInfo, field_validator

from herdsight_models.errors import ModelError
from herdsight_models.model_directory import Architecture, ModelThresholds
from herdsight_models.training.schedule import Schedule

RECIPE_DIRECTORY = Path(__file__).parent / "recipes"
Augmentation = Literal["erase", "swivel", "warp", "turn", "colour", "grey", "blur"]


class Recipe(Schedule, Architecture, frozen=True, extra="forbid"):
    start_from: str | None = None
    size: int = Field(224, ge=32, le=1024)
    early_sizes: list[tuple[float, int]] = []  # until this fraction of the steps, use this size
    augment: list[Augmentation] = []

    loss: str = "multi-center-agent"
    loss_options: dict[str, int | float] = {}

    replays: int = Field(0, ge=0)  # buffered batches added to each one, on generated cattle
    barn_cows: int = Field(0, ge=0, multiple_of=8)  # added to each batch of generated cattle
    scene_photos: list[Path] = []  # labeled frames, for the barn crops' backgrounds and bodies
    photos_per_animal: int | None = Field(None, ge=1)
    whitening_views: int = Field(0, ge=0)  # of each photo; above 0, the head is solved for

    held_out: float = Field(0.15, gt=0, lt=1)
    limits: ModelThresholds | None = None  # None: measure them on the held-out animals

    @field_validator("whitening_views")
    @classmethod
    def _validate_trainable_modules(cls, views: int, info: ValidationInfo) -> int:
        if views and info.data.get("freeze") == "all":
            raise ValueError("must be 0 when all of the backbone is frozen")
        return views

    @property
    def architecture(self) -> Architecture:
        return Architecture(
            **self.model_dump(include=Architecture.model_fields.keys() - {"compressed"})
        )

    def get_input_size(self, step: int, steps: int) -> int:
        return next((size for until, size in self.early_sizes if step < until * steps), self.size)

    @property
    def has_fixed_statistics(self) -> bool:
        return self.fixed_statistics or self.whitening_views > 0  # a fitted projection needs them


def load_recipe(source: str, overrides: Sequence[str] = ()) -> Recipe:
    """`source` is a shipped recipe's name or a file. Each override is `key=value`."""
    shipped = {path.stem: path for path in RECIPE_DIRECTORY.glob("*.toml")}
    path = shipped.get(source, Path(source))
    if not path.is_file():
        raise ModelError(f"recipe {source} is not a file, or one of {', '.join(sorted(shipped))}")
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        changes = [_parse_override(override) for override in overrides]
        if any(change.get("loss", values.get("loss")) != values.get("loss") for change in changes):
            values.pop("loss_options", None)  # they belong to the loss that was replaced
        for change in changes:
            options = values.get("loss_options", {}) | change.get("loss_options", {})
            values |= change | {"loss_options": options}
        return Recipe.model_validate(values)
    except ValidationError as error:
        messages = (
            f"{'.'.join(map(str, detail['loc']))}: {detail['msg']}" for detail in error.errors()
        )
        raise ModelError(f"recipe {source}: {'; '.join(messages)}") from error
    except (tomllib.TOMLDecodeError, UnicodeError, TypeError) as error:
        raise ModelError(f"recipe {source} cannot be read: {error}") from error


def _parse_override(override: str) -> dict[str, Any]:
    key, equals, value = override.partition("=")
    if not equals:
        raise ModelError(f"'{override}' is not of the form key=value")
    try:
        return tomllib.loads(override)
    except tomllib.TOMLDecodeError:  # a bare word, which shells leave unquoted
        return {key.strip(): value.strip()}
