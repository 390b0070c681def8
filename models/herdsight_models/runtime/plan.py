"""The stored result of engine selection for one model on one machine."""

from pathlib import Path

from pydantic import BaseModel

from herdsight_models.inference_session import Engine, InferenceSession, ModelSignature, Precision
from herdsight_models.runtime.onnx_runtime import OnnxSession
from herdsight_models.runtime.open_vino import OpenVinoSession

PLAN_FILE = "plan.json"


class EngineTrial(BaseModel):
    engine: Engine
    precision: Precision
    file: str | None = None  # beside the plan; None: the model's own file
    milliseconds: float | None = None
    agreement: float | None = None  # with float32 on onnxruntime, from 0 to 1
    refused: str | None = None

    def open(
        self, model: Path, directory: Path, signature: ModelSignature, threads: int
    ) -> InferenceSession:
        path = directory / self.file if self.file else model
        if self.engine == "openvino":
            return OpenVinoSession(path, signature, threads)
        return OnnxSession(path, self.engine, threads, signature)

    def __str__(self) -> str:
        return f"{self.precision} on {self.engine}"


class EnginePlan(BaseModel):
    chosen: EngineTrial
    attempts: list[EngineTrial]
    signature: ModelSignature
    rounding: str  # suffix of the embedding fingerprint; empty for float32
