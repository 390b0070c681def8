import shutil
import subprocess
import sys

import numpy as np
import pytest

from herdsight_models.embedding.embedder import Embedder
from herdsight_models.errors import ModelError
from herdsight_models.runtime import quantization
from herdsight_models.runtime.agreement import EmbedderCheck
from herdsight_models.runtime.engine_selection import select_engine
from herdsight_models.runtime.onnx_runtime import OnnxSession
from herdsight_models.runtime.runtime import Runtime, SelectedEngine
from tests.support.data import load_samples


@pytest.fixture(scope="module")
def starter(model_cache):
    return model_cache.get_embedder("starter")


def test_the_tuned_embedder_agrees_on_real_photos_and_keeps_its_vectors_apart(
    data_directory, model_cache, starter
):
    engine = model_cache.get_selected_engine(starter.onnx_path, "embedder", Runtime())
    crops = [sample.load_image() for sample in load_samples("holstein-faces", "enroll")[::80]]
    reference, served = Embedder.open(starter, Runtime()), Embedder.open(starter, Runtime(), engine)
    assert (reference.embed_crops(crops) * served.embed_crops(crops)).sum(axis=1).mean() > 0.98
    assert [trial.precision for trial in engine.plan.attempts] == ["float32", "float32", "int8"]
    assert (served.fingerprint == reference.fingerprint) == (
        engine.plan.chosen.precision == "float32"
    )
    assert (
        model_cache.get_selected_engine(starter.onnx_path, "embedder", Runtime(threads=2)) == engine
    )


def test_int8_that_fails_its_check_is_not_served(starter, tmp_path, monkeypatch):
    to_int8 = quantization.quantize_to_int8

    def quantize_saturating(source, target, inputs, is_embedder):
        to_int8(source, target, [0 * inputs[0]], is_embedder)  # ranges from a blank image

    monkeypatch.setattr(quantization, "quantize_to_int8", quantize_saturating)
    select_engine(starter.onnx_path, True, Runtime(threads=1), tmp_path)
    plan = SelectedEngine(starter.onnx_path, tmp_path).plan
    assert "agrees with float32 by less" in plan.attempts[-1].refused
    assert (plan.chosen.precision, plan.rounding) == ("float32", "")
    assert not list(tmp_path.glob("int8*"))


def test_a_full_disk_leaves_no_slow_plan_on_record(starter, tmp_path, monkeypatch):
    full = shutil.disk_usage(tmp_path)._replace(free=10**6)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: full)
    with pytest.raises(ModelError, match=r"needs \d+ MB free"):
        select_engine(starter.onnx_path, True, Runtime(threads=1), tmp_path)
    assert not list(tmp_path.iterdir())


def test_the_half_precision_copy_for_a_gpu_agrees_with_the_original(starter, tmp_path):
    quantization.convert_to_float16(starter.onnx_path, tmp_path / "half.onnx")
    check = EmbedderCheck(starter.onnx_path, OnnxSession(starter.onnx_path))
    assert check.measure_agreement(OnnxSession(tmp_path / "half.onnx")) > check.min_agreement
    assert np.dtype(np.float32) == OnnxSession(tmp_path / "half.onnx").run(check.inputs[0])[0].dtype


@pytest.mark.slow
def test_openvino_loads_without_its_usage_reports():
    script = (
        "import herdsight_models, openvino, sys;"
        "assert not [name for name in sys.modules if name.startswith('openvino_telemetry.')]"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
