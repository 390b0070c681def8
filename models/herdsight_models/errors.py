class ModelError(Exception):
    """A model cannot be prepared, loaded, trained or evaluated. The message names the cause."""


class NoTorchError(ModelError):
    """The training libraries are missing and cannot be installed."""
