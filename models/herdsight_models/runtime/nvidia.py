"""GPU identification and TensorRT options."""

import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

from herdsight_models.inference_session import MAX_BATCH, ModelSignature


@cache
def get_gpu_identity() -> str:
    """Return a cache key for engine plans, which depend on card, driver and TensorRT version."""
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    output = subprocess.run(query, capture_output=True).stdout if shutil.which(query[0]) else b""
    cards = output.decode(errors="replace").splitlines()
    visible_devices = os.environ.get("CUDA_VISIBLE_DEVICES") if len(set(cards)) > 1 else None
    return f"{cards} {visible_devices} {load_tensorrt()}"


def load_tensorrt() -> str | None:
    """Return its version, or None. onnxruntime lists the provider even if it is missing."""
    try:
        import tensorrt  # puts them where the provider finds them
    except ImportError, OSError:
        return None
    return str(tensorrt.__version__)


def supports_tensorrt(signature: ModelSignature) -> bool:
    """Require a fixed input shape: each new shape would block inference for a rebuild."""
    return all(signature.input_shape[1:]) and load_tensorrt() is not None


def build_tensorrt_options(
    signature: ModelSignature, cache_directory: Path
) -> dict[str, str | bool]:
    """Build one engine for all batch sizes, cached in `cache_directory`."""
    options: dict[str, str | bool] = {
        "trt_fp16_enable": True,
        "trt_engine_cache_enable": True,
        "trt_engine_cache_path": str(cache_directory),
    }
    fixed_batch, *sides = signature.input_shape
    if not fixed_batch:
        for bound, batch in {"min": 1, "opt": 1, "max": MAX_BATCH}.items():
            shape = "x".join(map(str, [batch, *sides]))
            options[f"trt_profile_{bound}_shapes"] = f"{signature.input_name}:{shape}"
    return options
