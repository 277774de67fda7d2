"""A loss that learns the label model inside the training loop."""

from importlib.util import find_spec

from fs_distributed.core.errors import EngineError

if find_spec("torch") is None:
    raise EngineError('PyTorch is not installed. In a clone of this project, run: pip install ".[torch]"')

from fs_distributed.torch.loss import FlyingSquidLoss

__all__ = ["FlyingSquidLoss"]
