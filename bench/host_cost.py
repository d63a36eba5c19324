"""Times the host's share of a forward and backward call of the Triton backend, with no GPU.

Triton's real launcher calls a driver that does nothing. From a checkout, on Linux:

    python -m bench.host_cost
"""

import tempfile
import timeit

import torch

from tests.kernels.simulator.gpu import SimulatedGpu
from viewfuse import ops

CALLS = 1000


def main():
    logits = torch.randn(256, 6, 10, requires_grad=True)
    target = torch.randint(10, (256,))

    def step():
        loss = ops.trusted_loss(
            logits, target, activation="softplus", consistency_weight=0.5, backend="triton"
        )
        torch.autograd.grad(loss, logits)

    with tempfile.TemporaryDirectory() as folder:
        SimulatedGpu(folder, execute=False)
        step()  # compiles the kernels
        seconds = min(timeit.repeat(step, number=CALLS, repeat=7))
    print(f"{1e6 * seconds / CALLS:.0f} microseconds per forward and backward call")


if __name__ == "__main__":
    main()
