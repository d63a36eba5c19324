"""Train through the fused loss on several processes, with DistributedDataParallel.

    torchrun --standalone --nproc-per-node 2 docs/examples/data_parallel.py weights.pt

Each process takes an equal share of every batch, so any number of them trains the same model, up to
rounding. It uses NCCL if each process can have a GPU, and gloo on the CPU otherwise. The NCCL path
has never been run. The data is scikit-learn's copy of the UCI optical digits (E. Alpaydin and
C. Kaynak), cut into the images' upper and lower halves.
"""

import argparse
import os

import torch
import torch.distributed as dist
from sklearn.datasets import load_digits
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from viewfuse.nn import MultiViewLogits, TrustedLoss

BATCH_SIZE = 120  # over all processes
TRAINING_ROWS = 12 * BATCH_SIZE


def train(model, views, target, rank, world_size):
    if BATCH_SIZE % world_size:
        # DistributedDataParallel averages the processes' gradients as if their shares were equal.
        raise ValueError(f"{world_size} processes cannot share a batch of {BATCH_SIZE} evenly.")
    parallel, criterion = DistributedDataParallel(model), TrustedLoss()
    optimizer = torch.optim.Adam(parallel.parameters(), lr=1e-2)
    shuffler = torch.Generator().manual_seed(0)  # the same order in every process
    for _ in range(10):
        for batch in torch.randperm(TRAINING_ROWS, generator=shuffler).split(BATCH_SIZE):
            rows = batch[rank::world_size]
            optimizer.zero_grad()
            criterion(parallel([view[rows] for view in views]), target[rows]).backward()
            optimizer.step()
    return criterion


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("output", help="where the first process saves the weights")
    output = parser.parse_args().output

    on_gpu = torch.cuda.device_count() >= int(os.environ["LOCAL_WORLD_SIZE"])
    device = torch.device(f"cuda:{os.environ['LOCAL_RANK']}" if on_gpu else "cpu")
    if on_gpu:
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if on_gpu else "gloo")

    pixels, digit = load_digits(return_X_y=True)
    views = torch.tensor(pixels / 16, dtype=torch.float32, device=device).chunk(2, dim=1)
    target = torch.tensor(digit, device=device)
    torch.manual_seed(0)
    encoders = [nn.Sequential(nn.Linear(32, 64), nn.GELU(), nn.Linear(64, 10)) for _ in views]
    model = MultiViewLogits(encoders).to(device)
    criterion = train(model, views, target, dist.get_rank(), dist.get_world_size())

    if dist.get_rank() == 0:
        with torch.no_grad():
            opinion = criterion.opinion(model([view[TRAINING_ROWS:] for view in views]))
        right = opinion.probability.argmax(1) == target[TRAINING_ROWS:]
        print(f"accuracy: {right.float().mean():.3f}")
        torch.save(model.cpu().state_dict(), output)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
