"""herdsight tells a farm which cow is in front of which camera."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from herdsight.library import Herdsight

__all__ = ["Herdsight"]


def __getattr__(name: str) -> object:
    """Import `Herdsight` lazily, so that commands start without the models' libraries."""
    if name not in __all__:
        raise AttributeError(f"module 'herdsight' has no attribute '{name}'")
    from herdsight.library import Herdsight

    return Herdsight
