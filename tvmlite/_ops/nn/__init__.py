"""The layers of neural networks, and all that slides a window."""

from tvmlite._core.moved_modules import moved_name


def __getattr__(name: str) -> object:
    """Pickles of format 1 look here for the functions of `layers.py`."""
    if name not in ("batch_norm", "layer_norm", "leaky_relu", "log_softmax", "prelu", "relu", "softmax"):
        raise AttributeError(name)
    return moved_name(__name__, name)
