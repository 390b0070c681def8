"""Benchmarks each engine and precision, and keeps the fastest that agrees with float32."""

import hashlib
import shutil
import time
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from pathlib import Path

from herdsight_models.errors import ModelError
from herdsight_models.inference_session import InferenceSession, ModelSignature
from herdsight_models.runtime import quantization
from herdsight_models.runtime.agreement import AgreementCheck, DetectorCheck, EmbedderCheck
from herdsight_models.runtime.nvidia import supports_tensorrt
from herdsight_models.runtime.plan import PLAN_FILE, EnginePlan, EngineTrial
from herdsight_models.runtime.runtime import Runtime

_FLOAT32_PREFERENCE = 0.9  # a lower precision must take under this fraction of float32's time
_DISK_SPACE_FACTOR = 6  # times the model's size, for all trials together


def select_engine(model: Path, is_embedder: bool, runtime: Runtime, directory: Path) -> None:
    # Without space the faster engines would fail, and the plan would record that permanently.
    if shutil.disk_usage(directory).free < (
        required_bytes := _DISK_SPACE_FACTOR * model.stat().st_size
    ):
        raise ModelError(f"tuning needs {required_bytes / 1e6:.0f} MB free in {directory.parent}")
    reference = runtime.open_session(model)
    signature = reference.signature
    check: AgreementCheck = (EmbedderCheck if is_embedder else DetectorCheck)(model, reference)
    baseline = EngineTrial(
        engine="cuda" if runtime.device == "cuda" else "onnxruntime", precision="float32"
    )
    baseline.milliseconds, trials = _measure_latency(reference, check), [baseline]
    list_trials = _list_gpu_trials if runtime.device == "cuda" else _list_cpu_trials
    for trial, write_model in list_trials(model, directory, signature, check):
        trials.append(trial)
        try:
            write_model()
            session = trial.open(model, directory, signature, runtime.threads)
            trial.milliseconds = _measure_latency(session, check)
            trial.agreement = round(check.measure_agreement(session), 4)
            if not trial.agreement >= check.min_agreement:
                trial.refused = f"it agrees with float32 by less than {check.min_agreement}"
        except Exception as error:  # each library raises its own types
            trial.refused = str(error).strip()[-300:]
    chosen = min((trial for trial in trials if not trial.refused), key=_compute_cost)
    digest = hashlib.sha256(str(chosen).encode())
    for file in sorted(directory.iterdir()):
        if chosen.file and (file.stem == Path(chosen.file).stem or chosen.engine == "tensorrt"):
            digest.update(file.read_bytes())
        else:
            file.unlink()
    fingerprint_suffix = "" if chosen.precision == "float32" else f"-{digest.hexdigest()[:8]}"
    plan = EnginePlan(
        chosen=chosen, attempts=trials, signature=signature, rounding=fingerprint_suffix
    )
    (directory / PLAN_FILE).write_text(plan.model_dump_json(indent=2), encoding="utf-8")


def _list_cpu_trials(
    model: Path, directory: Path, signature: ModelSignature, check: AgreementCheck
) -> Iterator[tuple[EngineTrial, Callable[[], object]]]:
    if find_spec("openvino"):
        float32_path, int8_path = directory / "float32.xml", directory / "int8.xml"
        yield (
            EngineTrial(engine="openvino", precision="float32", file=float32_path.name),
            lambda: quantization.convert_to_openvino(model, float32_path, signature),
        )
        yield (
            EngineTrial(engine="openvino", precision="int8", file=int8_path.name),
            lambda: quantization.quantize_to_int8(
                float32_path, int8_path, check.inputs, isinstance(check, EmbedderCheck)
            ),
        )


def _list_gpu_trials(
    model: Path, directory: Path, signature: ModelSignature, check: AgreementCheck
) -> Iterator[tuple[EngineTrial, Callable[[], object]]]:
    float16_path, tensorrt_path = directory / "float16.onnx", directory / "tensorrt.onnx"
    yield (
        EngineTrial(engine="cuda", precision="float16", file=float16_path.name),
        lambda: quantization.convert_to_float16(model, float16_path),
    )
    if supports_tensorrt(signature):
        yield (  # a copy, since the engines that it builds are kept beside the file
            EngineTrial(engine="tensorrt", precision="float16", file=tensorrt_path.name),
            lambda: shutil.copyfile(model, tensorrt_path),
        )


def _measure_latency(session: InferenceSession, check: AgreementCheck) -> float:
    """Return the minimum over several runs in milliseconds, which is robust to other load."""
    times: list[float] = []
    while len(times) < 3 or (len(times) < 20 and sum(times[1:]) < 0.5):
        start_time = time.perf_counter()
        session.run(check.inputs[0])
        times.append(time.perf_counter() - start_time)
    return round(1000 * min(times), 1)


def _compute_cost(trial: EngineTrial) -> float:
    return (trial.milliseconds or 0) * (_FLOAT32_PREFERENCE if trial.precision == "float32" else 1)
