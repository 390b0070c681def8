"""The directory that stores an embedder: `train` writes it and `serve` loads it."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel, Field, PositiveInt, ValidationError

from herdsight_models.arrays import FloatArray
from herdsight_models.errors import ModelError
from herdsight_models.imaging.preprocessing import Preprocessing

WEIGHTS_DIRECTORY = Path(__file__).parent / "weights"
STARTER = WEIGHTS_DIRECTORY / "starter"
_BACKGROUND_FILE = "background.npy"


class Architecture(BaseModel, frozen=True, extra="forbid"):
    backbone: str = "resnet50.a1_in1k"
    dimensions: int | None = Field(384, ge=2, description="None: the backbone's own features")
    shrink: int = Field(1, ge=1, description="Kernel size of the input's average pooling")
    grey: bool = Field(False, description="Convert to gray and normalize the contrast")
    taps: dict[str, PositiveInt] = Field(
        {}, description="Modules that the head reads, each pooled to a grid of this side"
    )
    descriptors: PositiveInt | None = Field(
        None, description="The size of the local matcher's descriptors. None: it has no matcher"
    )
    compressed: bool = Field(False, description="Output features for a fitted projection")


class ModelThresholds(BaseModel, frozen=True, extra="forbid"):
    min_similarity: float
    min_margin: float
    min_confidence: float = Field(0, description="Similarity plus margin")
    photos_scored: PositiveInt = Field(1, description="Nearest views averaged for the global score")
    growth: float = Field(0, description="Change of min_confidence per doubling of the herd")
    usual_score: float | None = Field(
        None, lt=1, description="Typical raw impostor score. None: no cohort normalization"
    )
    distance_penalty: float = Field(0.6, ge=0, description="Per squared distance between cells")
    selectivity: float = Field(1, gt=0, description="Exponent of each cell's best match")
    min_resemblance: float | None = Field(
        None, description="Cosine from which two crops match. None: min_similarity"
    )
    trained_offset: float | None = Field(
        None, description="Added to the impostor confidence of animals in the training set"
    )


class ModelSpec(BaseModel, frozen=True, extra="forbid"):
    format: Literal[1, 2] = 2
    name: str
    architecture: Architecture
    preprocessing: Preprocessing
    limits: ModelThresholds
    whitening_views: int = Field(
        0, ge=0, description="Augmented views per photo for the projection"
    )
    knows_real_animals: bool = Field(False, description="Its training set may overlap the gallery")


@dataclass(frozen=True)
class ModelDirectory:
    path: Path

    @property
    def onnx_path(self) -> Path:
        return self.path / "model.onnx"

    @property
    def card_path(self) -> Path:
        return self.path / "MODEL_CARD.md"

    @property
    def spec_path(self) -> Path:
        return self.path / "model.json"

    def read_spec(self) -> ModelSpec:
        if not (self.spec_path.is_file() and self.onnx_path.is_file()):
            raise ModelError(f"{self.path} is no model folder: it needs model.json and model.onnx")
        try:
            return ModelSpec.model_validate_json(self.spec_path.read_bytes())
        except ValidationError as error:
            raise ModelError(f"{self.spec_path} cannot be read: {error}") from error

    def read_background(self) -> FloatArray | None:
        """Return (cows, 2, features) of generated cows, or None if no projection is fitted."""
        if not self.read_spec().whitening_views:
            return None
        try:
            return np.load(self.path / _BACKGROUND_FILE).astype(np.float32)
        except (OSError, ValueError, EOFError) as error:
            raise ModelError(f"{self.path / _BACKGROUND_FILE} cannot be read: {error}") from error

    def write_background(self, features: FloatArray) -> None:
        np.save(self.path / _BACKGROUND_FILE, features.astype(np.float16))

    def write_spec(self, spec: ModelSpec) -> None:
        self.spec_path.write_text(spec.model_dump_json(indent=2) + "\n", encoding="utf-8")

    def compute_fingerprint(self) -> str:
        """Hash exactly those inputs that determine the embeddings."""
        spec = self.read_spec()
        with self.onnx_path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256")
        digest.update(spec.preprocessing.model_dump_json().encode())
        digest.update(bytes(spec.whitening_views))
        return digest.hexdigest()[:16]
