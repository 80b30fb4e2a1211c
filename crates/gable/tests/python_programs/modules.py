"""Calls modules that `torch.compile` has wrapped, and one that collects garbage before it works."""

import gc

import torch
from torch import nn


class Collecting(nn.Module):
    def forward(self, x):
        gc.collect()
        return x.sin()


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.squash = nn.Tanh()

    def forward(self, x):
        return self.squash(x.cos())


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = Collecting()
        self.second = torch.compile(Block(), backend="eager")

    def forward(self, x):
        return self.second(self.first(x.exp()))


# Only the one collection may meet a module before its operators do.
gc.disable()
model = torch.compile(Model(), backend="eager")
# The wrappers stay, and each module runs by itself, as after a break in a graph.
with torch.compiler.set_stance("force_eager"):
    model(torch.ones(4))
