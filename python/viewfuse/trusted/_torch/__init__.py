"""The trusted model in torch: for a GPU, for ONNX, and as the oracle of the C++ engine."""

from ._fusion import Fusion
from ._module import TrustedModule, predict
from ._stacks import train_stacks

__all__ = ["Fusion", "TrustedModule", "predict", "train_stacks"]
