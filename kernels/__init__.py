"""Triton kernels of the evidential operators. Call them through `viewfuse.ops`.

docs/gpu.md describes their layout.
"""

from ._launch import loss_backward, loss_forward, opinion_backward, opinion_forward

__all__ = ["loss_backward", "loss_forward", "opinion_backward", "opinion_forward"]
