"""The training loop: seeded, resumable, on one device or on several through torchrun."""

import logging
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, distributed, nn
from torch.utils.data import DataLoader, Dataset
from tqdm import tqdm

from herdsight_models.errors import ModelError
from herdsight_models.training.batch_norm_folding import fold_batch_norms
from herdsight_models.training.device import cpu_has_bfloat16, get_training_device
from herdsight_models.training.schedule import Schedule

# A batch depends only on its step and generator, so a resumed run sees what it would have seen.
MakeBatch = Callable[[int, np.random.Generator], Sequence[Tensor]]
_MAX_GRADIENT_NORM = 5.0

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    job: str  # identifies the recipe and data; resuming requires the same value


class TrainingModule(nn.Module):
    """`forward` maps a batch to its loss. Each of the three parts has its own learning rate."""

    def __init__(self, backbone: nn.Module, head: nn.Module, loss: nn.Module) -> None:
        super().__init__()
        self.backbone, self.head, self.loss = backbone, head, loss


class _StepDataset(Dataset[Sequence[Tensor]]):
    def __init__(self, make_batch: MakeBatch, seed: int) -> None:
        self._make_batch, self._seed, self._rank = make_batch, seed, get_rank()

    def __getitem__(self, step: int) -> Sequence[Tensor]:
        return self._make_batch(step, np.random.default_rng([self._seed, self._rank, step]))


def get_rank() -> int:
    return int(os.environ.get("RANK", "0"))


def get_world_size() -> int:
    return int(os.environ.get("WORLD_SIZE", "1"))


@contextmanager
def _wrap_distributed(module: TrainingModule, device: torch.device) -> Iterator[nn.Module]:
    if get_world_size() == 1:
        yield module
        return
    if device.type == "cuda":
        torch.cuda.set_device(device)
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield nn.parallel.DistributedDataParallel(module)
    finally:
        distributed.destroy_process_group()


def fit_module(
    module: TrainingModule,
    make_batch: MakeBatch,
    schedule: Schedule,
    steps: int,
    checkpoint: Checkpoint | None = None,
    on_step: Callable[[int], None] | None = None,
) -> list[float]:
    """Trains the module in place, and returns the loss at every step.

    `on_step` is told how many steps are done, in place of the progress bar.
    """
    device = get_training_device()
    on_gpu, cores = device.type == "cuda", (os.process_cpu_count() or 1) // get_world_size()
    module.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    if schedule.freeze == "all":
        module.backbone.eval()  # or its batch statistics would still move
    if has_fixed_statistics := schedule.has_fixed_statistics:
        module.eval()
    torch.backends.cudnn.benchmark = True
    optimizer = _create_optimizer(module, schedule)
    scaler = torch.amp.GradScaler(device.type, enabled=on_gpu and schedule.mixed_precision)
    is_mixed_precision = schedule.mixed_precision and (on_gpu or cpu_has_bfloat16())
    parts = {"learner": module, "optimiser": optimizer, "scaler": scaler}
    losses = _load_checkpoint(checkpoint, parts) if checkpoint else []

    folding = fold_batch_norms(module.backbone) if has_fixed_statistics else nullcontext()
    with folding, _wrap_distributed(module, device) as model:
        if get_world_size() > 1:  # only the first process is sure to have found the checkpoint
            losses = _broadcast_progress(losses, optimizer, scaler)
        batches = DataLoader(
            _StepDataset(make_batch, schedule.seed),
            batch_size=None,
            sampler=range(len(losses), steps),
            num_workers=min(max(cores - (1 if on_gpu else torch.get_num_threads()), 0), 15),
            pin_memory=on_gpu,
        )
        progress = tqdm(
            batches,
            "Training",
            initial=len(losses),
            total=steps,
            unit="step",
            delay=3,
            mininterval=2,
            disable=get_rank() > 0 or on_step is not None,
        )
        saved_at = time.monotonic()
        for batch in progress:
            torch.manual_seed(hash((schedule.seed, get_rank(), len(losses))) % 2**32)
            for group in optimizer.param_groups:
                group["lr"] = group["peak"] * schedule.get_learning_rate_factor(len(losses), steps)
            with torch.autocast(device.type, enabled=is_mixed_precision):
                loss = model(*(part.to(device, non_blocking=True) for part in batch))
            if not loss.isfinite():
                raise ModelError(f"the loss diverged at step {len(losses)}: lower learning_rate")
            optimizer.zero_grad()
            scaler.scale(loss).backward()
            if has_fixed_statistics:  # nothing else then bounds what one bad batch can do
                scaler.unscale_(optimizer)
                nn.utils.clip_grad_norm_(module.parameters(), _MAX_GRADIENT_NORM)
            scaler.step(optimizer)
            scaler.update()
            losses.append(loss.item())
            progress.set_postfix(loss=np.mean(losses[-50:]), refresh=False)
            if on_step:
                on_step(len(losses))
            is_due = (
                time.monotonic() - saved_at >= schedule.checkpoint_seconds or len(losses) == steps
            )
            if checkpoint and is_due and get_rank() == 0:
                _save_checkpoint(checkpoint, parts, losses)
                saved_at = time.monotonic()
    module.eval()
    return losses


def _create_optimizer(module: TrainingModule, schedule: Schedule) -> torch.optim.Optimizer:
    rates = [
        (module.backbone, schedule.backbone_learning_rate),
        (module.head, None),
        (module.loss, schedule.loss_learning_rate),
    ]
    groups = [
        {
            "params": [weights for weights in part.parameters() if weights.requires_grad],
            "peak": rate or schedule.learning_rate,
        }
        for part, rate in rates
    ]
    return torch.optim.AdamW(groups, weight_decay=schedule.weight_decay, fused=True)


def _broadcast_progress(
    losses: list[float], optimizer: torch.optim.Optimizer, scaler: torch.amp.GradScaler
) -> list[float]:
    state: list = [losses, optimizer.state_dict(), scaler.state_dict()]
    distributed.broadcast_object_list(state)
    optimizer.load_state_dict(state[1])
    scaler.load_state_dict(state[2])
    return state[0]


def _save_checkpoint(checkpoint: Checkpoint, parts: dict, losses: list[float]) -> None:
    state = {name: part.state_dict() for name, part in parts.items()}
    checkpoint.path.parent.mkdir(parents=True, exist_ok=True)
    partial = checkpoint.path.with_suffix(".partial")
    with partial.open("wb") as file:
        torch.save({**state, "losses": losses, "job": checkpoint.job}, file)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(checkpoint.path)


def _load_checkpoint(checkpoint: Checkpoint, parts: dict) -> list[float]:
    if not checkpoint.path.exists():
        return []
    state = torch.load(checkpoint.path, map_location="cpu")
    if state["job"] != checkpoint.job:
        raise ModelError(
            f"{checkpoint.path} is from a run with another recipe or other photos: "
            "choose another output directory, or delete that file to start again"
        )
    for name, part in parts.items():
        part.load_state_dict(state[name])
    log.info("Resuming from step %d", len(state["losses"]))
    return state["losses"]
