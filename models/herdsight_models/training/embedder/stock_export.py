"""Stock networks as model directories: baselines, with no training on cattle."""

from pathlib import Path

import torch

from herdsight_models.imaging.preprocessing import Preprocessing
from herdsight_models.model_directory import (
    Architecture,
    ModelDirectory,
    ModelSpec,
    ModelThresholds,
)
from herdsight_models.runtime.model_cache import STOCK_EMBEDDERS
from herdsight_models.training.embedder.export import write_onnx
from herdsight_models.training.embedder.network import EmbeddingNetwork

_THRESHOLDS = {  # from benchmarks/thresholds.py
    "resnet50": ModelThresholds(min_similarity=0.86, min_margin=0.03, min_confidence=0.95),
    "dinov2-small": ModelThresholds(min_similarity=0.84, min_margin=0.06, min_confidence=1),
}


def export_stock(name: str, path: Path) -> None:
    architecture = Architecture(backbone=STOCK_EMBEDDERS[name], dimensions=None)
    preprocessing, directory = Preprocessing(), ModelDirectory(path)
    print(f"Downloading timm/{architecture.backbone} ...", flush=True)
    network = EmbeddingNetwork(architecture, preprocessing.size)
    print("Exporting the embedder to ONNX ...", flush=True)
    write_onnx(network, directory, torch.randn(2, 3, preprocessing.size, preprocessing.size))
    directory.write_spec(
        ModelSpec(
            name=name,
            architecture=architecture,
            preprocessing=preprocessing,
            limits=_THRESHOLDS[name],
        )
    )
    directory.card_path.write_text(
        f"# {name}\n\ntimm's `{architecture.backbone}` as published, exported to ONNX. It has not "
        "been trained on cattle, and seldom knows a cow on a later day.\n",
        encoding="utf-8",
    )
