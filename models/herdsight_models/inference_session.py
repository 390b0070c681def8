"""The interface of a loaded model, independent of its inference engine."""

from typing import Literal, Protocol

from pydantic import BaseModel

from herdsight_models.arrays import FloatArray

Engine = Literal["onnxruntime", "openvino", "cuda", "tensorrt"]
Precision = Literal["float32", "float16", "int8"]
MAX_BATCH = 8


class ModelSignature(BaseModel, frozen=True):
    notes: dict[str, str]  # the ONNX file's metadata
    input_name: str
    input_shape: list[int | None]  # None: any
    output_shape: list[int | None]


class InferenceSession(Protocol):
    signature: ModelSignature

    def run(self, batch: FloatArray) -> list[FloatArray]:
        """Return each output with one row per row of `batch`. Thread-safe."""
