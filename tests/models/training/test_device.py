import os

import pytest
import torch

from herdsight.app.settings import load_settings
from herdsight_models.training.device import get_training_device, set_training_device


@pytest.fixture
def mock_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    get_training_device.cache_clear()
    yield
    get_training_device.cache_clear()


def test_a_card_without_kernels_is_skipped(mock_gpu, monkeypatch, caplog):
    def raise_no_kernel(*_, **__):
        raise torch.AcceleratorError("no kernel image is available for execution on the device")

    monkeypatch.setattr(torch, "ones", raise_no_kernel)
    assert get_training_device() == torch.device("cpu")
    assert "no kernel image" in caplog.text


def test_each_process_of_a_run_takes_its_own_card(mock_gpu, monkeypatch):
    monkeypatch.setattr(torch, "ones", lambda size, device: torch.zeros(size))
    monkeypatch.setenv("LOCAL_RANK", "1")
    assert get_training_device() == torch.device("cuda", 1)


@pytest.mark.parametrize(("device", "visible"), [(None, "0"), ("cpu", "-1")])
def test_only_a_device_that_was_set_hides_the_cards(device, visible, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    set_training_device(load_settings(device=device).training_device)
    assert os.environ["CUDA_VISIBLE_DEVICES"] == visible
