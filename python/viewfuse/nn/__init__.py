"""PyTorch modules that train your own encoders as a trusted multi-view classifier."""

from ._fusion import CalibratedFusion
from ._logits import MultiViewLogits
from ._loss import TrustedLoss

__all__ = ["CalibratedFusion", "MultiViewLogits", "TrustedLoss"]
