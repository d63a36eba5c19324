"""Times the host's share of a forward and backward call of the Triton backend, with no GPU.

Triton's real launcher calls a driver that does nothing. The floor is an autograd function that
only allocates its results. From a checkout, on Linux:

    python -m bench.host_cost
"""

import tempfile
import time
import timeit

import torch

from tests.kernels.simulator.gpu import SimulatedGpu
from viewfuse import ops

# Many short rounds, so that some go undisturbed on a busy machine.
CALLS, ROUNDS = 20, 300


class Empty(torch.autograd.Function):
    @staticmethod
    def forward(ctx, logits):
        ctx.save_for_backward(logits)
        return logits.new_empty(())

    @staticmethod
    def backward(ctx, upstream):
        return torch.empty_like(*ctx.saved_tensors)


def microseconds(loss, logits):
    def step():
        torch.autograd.grad(loss(logits), logits)

    step()  # may compile the kernels
    return (
        1e6 * min(timeit.repeat(step, timer=time.thread_time, number=CALLS, repeat=ROUNDS)) / CALLS
    )


def main():
    logits = torch.randn(256, 6, 10, requires_grad=True)
    target = torch.randint(10, (256,))

    def loss(logits):
        return ops.trusted_loss(
            logits, target, activation="softplus", consistency_weight=0.5, backend="triton"
        )

    with tempfile.TemporaryDirectory() as folder:
        SimulatedGpu(folder, execute=False)
        print(f"{microseconds(loss, logits):.0f} microseconds per forward and backward call")
    print(f"{microseconds(Empty.apply, logits):.0f} for an empty autograd function")


if __name__ == "__main__":
    main()
