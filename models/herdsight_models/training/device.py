"""Selects the training device. Importing this module does not import torch."""

import logging
import os
from functools import cache
from typing import TYPE_CHECKING

from herdsight_models.extras import install_training_libraries
from herdsight_models.runtime.runtime import Device

if TYPE_CHECKING:
    import torch

log = logging.getLogger(__name__)


def set_training_device(device: Device | None) -> None:
    """Call before torch's first use. Inherited by subprocesses. None: a GPU if one works."""
    install_training_libraries("training")
    if device == "cpu":
        os.environ["CUDA_VISIBLE_DEVICES"] = "-1"  # on Windows, an empty value unsets it
    elif device == "cuda" and get_training_device().type == "cpu":
        log.warning("The device is 'cuda', but torch has no GPU to use: training is on the CPU")


@cache
def get_training_device() -> torch.device:
    import torch

    if torch.cuda.is_available():
        gpu = torch.device("cuda", int(os.environ.get("LOCAL_RANK", "0")))
        try:
            # torch also counts a card for which it has no kernels.
            torch.ones(1, device=gpu).sum().item()
        except RuntimeError as error:
            log.warning("Training is on the CPU, since torch cannot use the GPU: %s", error)
        else:
            return gpu
    return torch.device("cpu")


def cpu_has_bfloat16() -> bool:
    """Without hardware for it, bfloat16 is slower than float32."""
    import torch

    return torch.cpu._is_avx512_bf16_supported()
