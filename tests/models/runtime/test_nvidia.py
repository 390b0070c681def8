import sys
from types import SimpleNamespace

import onnxruntime
import pytest

from herdsight_models.errors import ModelError
from herdsight_models.inference_session import ModelSignature
from herdsight_models.runtime import nvidia
from herdsight_models.runtime.plan import EngineTrial
from herdsight_models.runtime.runtime import Runtime


def build_signature(*shape):
    return ModelSignature(notes={}, input_name="crops", input_shape=list(shape), output_shape=[])


def test_tensorrt_needs_its_libraries_and_one_image_size(monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorrt", None)
    assert not nvidia.supports_tensorrt(build_signature(None, 3, 224, 224))
    monkeypatch.setitem(sys.modules, "tensorrt", SimpleNamespace(__version__="10.9"))
    assert nvidia.supports_tensorrt(build_signature(None, 3, 224, 224))
    assert not nvidia.supports_tensorrt(build_signature(None, 3, None, None))


def test_tensorrt_is_logged_every_size_of_batch(monkeypatch, tmp_path):
    provider_options = {}

    def create_session(path, options, providers, **_):
        provider_options.update(providers[0][1])
        raise RuntimeError("no GPU here")

    monkeypatch.setattr(onnxruntime, "InferenceSession", create_session)
    trial = EngineTrial(engine="tensorrt", precision="float16", file="copy.onnx")
    with pytest.raises(ModelError, match="no GPU here"):
        trial.open(tmp_path / "model.onnx", tmp_path, build_signature(None, 3, 224, 224), 1)
    assert provider_options["trt_profile_min_shapes"] == "crops:1x3x224x224"
    assert provider_options["trt_profile_max_shapes"] == "crops:8x3x224x224"
    assert provider_options["trt_engine_cache_path"] == str(tmp_path)


def test_another_card_or_driver_needs_another_plan(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    program, plans = tmp_path / "nvidia-smi", {"cpu": set(), "cuda": set()}
    for card in ("T4, 580.1", "T4, 580.1", "T4, 590.2", "L4, 590.2"):
        program.write_text(f"#!/bin/sh\necho '{card}'\n")
        program.chmod(0o700)
        for device, keys in plans.items():
            keys.add(Runtime(device).machine)
        nvidia.get_gpu_identity.cache_clear()
    assert (len(plans["cpu"]), len(plans["cuda"])) == (1, 3)
