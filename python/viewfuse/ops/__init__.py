"""Differentiable evidential operators for PyTorch, on fused C++ and Triton kernels.

Evidence has shape (N, V, K): samples, views, classes. These options mean the same everywhere:

activation : None, "relu", "softplus" or "exp"
    Given one, the input is logits. "exp" is exp(min(z, 10)).
fusion : "sum", "mean" or "dempster"
    How the views' evidence becomes one opinion.
view_weight : (V,) or (N, V)
    Multiplies each view's evidence in the fusion alone. It is not negative.
mask : (N, V) bool tensor
    True where a view is present. A missing view may hold NaN, and takes no gradient.
reduction : "mean", "sum" or "none"
    As in `torch.nn.functional.cross_entropy`.
backend : "auto", "triton", "cpp" or "reference"
    "auto" is Triton on a GPU, C++ on the CPU and plain PyTorch elsewhere. On a GPU where
    Triton fails, it warns once and uses plain PyTorch. A backend that is named and cannot run
    raises an error.

Results are float64 for float64 input and float32 otherwise. A row with negative, infinite or NaN
evidence in a present view gives NaN. Under `torch.autograd.detect_anomaly()` it raises an error
that names the value.
"""

from .._common.extras import needs_extra

with needs_extra("torch"):
    import torch as _torch  # noqa: F401

from ._loss import dirichlet_mse_loss, opinion_entropy_loss, trusted_loss
from ._opinion import accumulate_evidence, opinion, pairwise_opinion_entropy

__all__ = [
    "accumulate_evidence",
    "dirichlet_mse_loss",
    "opinion",
    "opinion_entropy_loss",
    "pairwise_opinion_entropy",
    "trusted_loss",
]
