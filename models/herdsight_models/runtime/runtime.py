"""Opens inference sessions on the configured device."""

import platform
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Literal

from numpy._core._multiarray_umath import __cpu_features__

from herdsight_models.errors import ModelError
from herdsight_models.inference_session import InferenceSession
from herdsight_models.runtime.nvidia import get_gpu_identity
from herdsight_models.runtime.onnx_runtime import OnnxSession
from herdsight_models.runtime.plan import PLAN_FILE, EnginePlan

Device = Literal["cpu", "cuda"]
_ONNX_RUNTIMES = ("onnxruntime", "onnxruntime-gpu")


@dataclass(frozen=True)
class SelectedEngine:
    """A model file, and the directory that holds its engine plan for this machine."""

    model: Path
    directory: Path

    @property
    def plan(self) -> EnginePlan:
        return EnginePlan.model_validate_json((self.directory / PLAN_FILE).read_bytes())


@dataclass(frozen=True)
class Runtime:
    device: Device = "cpu"
    threads: int = 0  # 0: one for each core

    def check_installation(self) -> None:
        """Raise ModelError unless exactly one onnxruntime, fit for `device`, is installed."""
        wheels = [name for name in _ONNX_RUNTIMES if _get_installed_version(name)]
        if not wheels:
            raise ModelError("onnxruntime is missing: install herdsight[cpu] or herdsight[gpu]")
        if len(wheels) > 1:
            raise ModelError(
                "onnxruntime and onnxruntime-gpu are both installed and overwrite each other: "
                "uninstall both, then install herdsight[cpu] or herdsight[gpu]"
            )
        if self.device == "cuda" and wheels != ["onnxruntime-gpu"]:
            raise ModelError(
                "device 'cuda' was asked for, but this onnxruntime has no CUDA support: "
                "uninstall onnxruntime and install herdsight[gpu]"
            )

    def open_session(self, model: Path | SelectedEngine) -> InferenceSession:
        """A `Path` runs in float32 on onnxruntime."""
        self.check_installation()
        if isinstance(model, Path):
            return OnnxSession(
                model, "cuda" if self.device == "cuda" else "onnxruntime", self.threads
            )
        plan = model.plan
        return plan.chosen.open(model.model, model.directory, plan.signature, self.threads)

    @property
    def machine(self) -> str:
        """The cache key of engine plans. int8 can saturate on one CPU and not on another."""
        gpu = f" {get_gpu_identity()}" if self.device == "cuda" else ""
        return f"{self.device} {_describe_machine()}{gpu}"


@cache
def _describe_machine() -> str:
    features = [name for name, present in __cpu_features__.items() if present]
    versions = [_get_installed_version(name) for name in (*_ONNX_RUNTIMES, "openvino")]
    return f"{platform.machine()} {features} {versions}"


def _get_installed_version(name: str) -> str | None:
    return next((distribution.version for distribution in metadata.distributions(name=name)), None)
