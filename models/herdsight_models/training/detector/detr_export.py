"""Downloads DETR and exports it to ONNX, for images of any shape."""

import json
import warnings
from pathlib import Path

import onnx
import torch
from transformers import DetrForObjectDetection

from herdsight_models.detection.detr import LABELS_METADATA_KEY

WEIGHTS = "facebook/detr-resnet-50"


class _ScoresAndBoxes(torch.nn.Module):
    def __init__(self, detr: DetrForObjectDetection) -> None:
        super().__init__()
        self.detr = detr

    def forward(self, pixels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        output = self.detr(pixel_values=pixels)
        return output.logits.softmax(-1), output.pred_boxes


def export_detr(target: Path) -> None:
    print(f"Downloading {WEIGHTS} ...", flush=True)
    detr = DetrForObjectDetection.from_pretrained(WEIGHTS, attn_implementation="eager")
    print("Exporting the detector to ONNX ...", flush=True)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            _ScoresAndBoxes(detr).eval(),
            (torch.zeros(1, 3, 192, 256),),
            target,
            input_names=["pixels"],
            output_names=["shares", "boxes"],
            dynamic_axes={"pixels": {2: "height", 3: "width"}},
            dynamo=False,
        )
    names = detr.config.id2label or {}
    model = onnx.load(target)
    labels = [names[number] for number in sorted(names)]
    onnx.helper.set_model_props(model, {LABELS_METADATA_KEY: json.dumps(labels)})
    onnx.save(model, target)
