"""Every torch.distributed rank feeds one run.

Rank 0 owns the run and hands each rank a worker logger. Run it as it is: it starts two ranks on
this machine, over gloo.
"""

import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

import rollscope

RANKS, STEPS, BATCH = 2, 200, 32


def train(rank: int, rendezvous: str) -> None:
    dist.init_process_group("gloo", init_method=rendezvous, rank=rank, world_size=RANKS)
    torch.set_num_threads(1)
    torch.manual_seed(rank)
    model = DistributedDataParallel(torch.nn.Linear(8, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.02)

    with ExitStack() as stack:
        run = stack.enter_context(rollscope.init("distributed")) if rank == 0 else None
        handles = [run.worker(f"rank-{n}") for n in range(RANKS)] if run else None
        received: list[Any] = [None]
        dist.scatter_object_list(received, handles, src=0)

        with received[0] as logger:
            for step in range(1, STEPS + 1):
                inputs = torch.randn(BATCH, 8)
                with logger.timer("learn"):
                    loss = (model(inputs) - inputs.sum(1, keepdim=True)).square().mean()
                    optimizer.zero_grad()
                    loss.backward()
                    optimizer.step()
                logger.log("train/loss", loss)  # no all-reduce: the run merges the ranks
                logger.count("samples", BATCH)
                if run:
                    run.publish(step)
        dist.barrier()  # every rank has reported, so the run may end
    dist.destroy_process_group()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(train, (Path(folder, "rendezvous").as_uri(),), nprocs=RANKS)
