"""PyTorch modules that train your own encoders as a trusted multi-view classifier."""

from .._common.extras import needs_extra

with needs_extra("torch"):
    import torch as _torch  # noqa: F401

from ._fusion import CalibratedFusion
from ._logits import MultiViewLogits
from ._loss import TrustedLoss

__all__ = ["CalibratedFusion", "MultiViewLogits", "TrustedLoss"]
