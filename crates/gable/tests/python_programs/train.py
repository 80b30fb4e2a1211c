"""Trains a small model on the CPU.

Usage: train.py STEPS [slow] [garbage] [compile] [peer]. `slow` has a worker that sleeps for each
sample, `garbage` makes cycles, `compile` compiles in every third step, and `peer` prints how often
torch.profiler saw each operator.
"""

import collections
import contextlib
import gc
import json
import sys
import time

import torch
from torch import nn

BATCH = 8
STEPS = int(sys.argv[1])
OPTIONS = sys.argv[2:]


def tokenize(index):
    time.sleep(0.01)  # slow
    return torch.full([64], float(index))


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.LayerNorm(64)
        self.mix = nn.Linear(64, 64)

    def forward(self, x):
        normal = self.norm(x)  # norm
        return x + self.mix(normal)


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList([Block(), Block()])

    def forward(self, x):
        for block in self.blocks:
            x = block(x)
        return torch.cat([x, x.bfloat16().float()])


class Samples(torch.utils.data.Dataset):
    def __len__(self):
        return BATCH * STEPS

    def __getitem__(self, index):
        return tokenize(index)


def train():
    model = Model()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.001)
    batches = [torch.ones(BATCH, 64)] * STEPS
    if "slow" in OPTIONS:
        batches = torch.utils.data.DataLoader(Samples(), BATCH, num_workers=1)
    scale = None
    if "compile" in OPTIONS:
        scale = torch.compile(lambda x, by: x * by, backend="eager", dynamic=False)
    for number, batch in enumerate(batches):  # load
        if scale:
            batch = scale(batch, number // 3)  # compile
        with torch.profiler.record_function("forward"):
            loss = model(batch).mean()
        loss.backward()
        if "garbage" in OPTIONS:
            gc.collect()  # collect
        optimizer.step()
        optimizer.zero_grad()


peer = torch.profiler.profile() if "peer" in OPTIONS else contextlib.nullcontext()
with peer:
    train()
if "peer" in OPTIONS:
    events = peer.profiler.kineto_results.events()
    print(json.dumps(collections.Counter(event.name() for event in events)))
