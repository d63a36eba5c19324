"""PyTorch modules that train your own encoders as a trusted multi-view classifier."""

from ._logits import MultiViewLogits
from ._loss import TrustedLoss

__all__ = ["MultiViewLogits", "TrustedLoss"]
