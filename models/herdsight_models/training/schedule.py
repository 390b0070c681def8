"""The optimization settings that every recipe has."""

import math
from typing import Literal

from pydantic import BaseModel, Field


class Schedule(BaseModel, frozen=True, extra="forbid"):
    epochs: float = Field(30, gt=0)
    steps: int | None = Field(None, ge=1)
    batch: int = Field(32, ge=2)
    learning_rate: float = Field(1e-3, gt=0)
    backbone_learning_rate: float | None = Field(None, gt=0)
    loss_learning_rate: float | None = Field(None, gt=0)
    weight_decay: float = Field(0, ge=0)
    schedule: Literal["exponential", "one-cycle"] = "exponential"
    decay: float = Field(1, gt=0, le=1)
    freeze: list[str] | Literal["all"] = []
    fixed_statistics: bool = False  # of batch norm
    mixed_precision: bool = True
    seed: int = Field(0, ge=0)
    checkpoint_seconds: float = Field(60, ge=0)

    @property
    def has_fixed_statistics(self) -> bool:
        return self.fixed_statistics

    def get_learning_rate_factor(self, step: int, steps: int) -> float:
        """Return the learning rate at `step` of `steps`, as a fraction of its peak."""
        if self.schedule == "exponential":
            return self.decay ** math.floor(step / steps * self.epochs)
        warm_up_steps = max(1.0, min(0.1 * steps, 100))
        return min((step + 1) / warm_up_steps, (steps - step) / max(steps - warm_up_steps, 1), 1)
