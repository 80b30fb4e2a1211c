"""Trains with DistributedDataParallel over Gloo. Rank 1 is 0.2 s late in each of 6 steps."""

import os
import time
from pathlib import Path

import torch
import torch.distributed as dist

meeting = Path("meeting").absolute().as_uri()
dist.init_process_group("gloo", meeting, rank=int(os.environ["RANK"]), world_size=2)
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 8))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for _ in range(6):
    loss = model(torch.ones(4, 8)).sum()
    time.sleep(0.2 * dist.get_rank())
    loss.backward()
    optimizer.step()
dist.destroy_process_group()
