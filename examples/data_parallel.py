"""Data-parallel training with PyTorch's own tools. Each process takes its share of every batch.

Usage: torchrun --standalone --nproc-per-node 2 examples/data_parallel.py MODEL.safetensors

torchrun sets OMP_NUM_THREADS=1 unless it is set already, and gatework keeps to that.
"""

import argparse
import os

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

import gatework as gw
import gatework.torch as gwt


def new_module():
    return gwt.Module(gw.Sequential(1, [gw.GRU(16), gw.Dense(1)], seed=0))


def train(module, rank=0, processes=1):
    """Learn to repeat the input one step later, and return the last loss."""
    optimizer = torch.optim.SGD(module.parameters(), lr=0.1, momentum=0.9)
    data = torch.Generator().manual_seed(0)
    for _ in range(100):
        x = torch.randn(32, 20, 1, generator=data)[rank::processes]
        loss = torch.nn.functional.mse_loss(module(x)[:, 1:], x[:, :-1])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return loss.item()


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("model", help="where to save the network")
    parser.add_argument("--init-method", default="env://", help="how the processes find each other")
    options = parser.parse_args()
    rank, processes = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    dist.init_process_group("gloo", options.init_method, rank=rank, world_size=processes)
    module = new_module()
    loss = train(DistributedDataParallel(module), rank, processes)
    if rank == 0:
        print(f"loss {loss:.4f}")
        module.network().save(options.model)
    dist.destroy_process_group()
