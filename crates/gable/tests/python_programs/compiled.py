"""Runs a compiled model forward and backward, with a launch on the stand-in for each product.

The model has only products, for which Inductor needs no C++ compiler.
"""

import ctypes

import torch
from torch import nn
from torch._inductor import config
from torch._inductor.select_algorithm import extern_kernels


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Linear(16, 32, bias=False)
        self.second = nn.Parameter(torch.ones(32, 8))

    def forward(self, x):  # whole
        x = self.first(x)  # first
        return x @ self.second  # second


# Like Triton's launcher, this lets go of the GIL.
driver = ctypes.CDLL("libcuda.so.1")
driver.cuInit(0)
# Inductor's launchers are text too, so the innermost line of the user's is not here.
launching = "lambda *a, **k: (driver.standInLaunch(0, True, 0), torch.mm(*a, **k))"
extern_kernels.mm = eval(compile(launching, "<string>", "eval"))
config.cpp.vec_isa_ok = False
config.compile_threads = 1
model = torch.compile(Model())
for _ in range(3):
    model(torch.ones(4, 16)).sum().backward()
driver.standInLaunch(0, True, 0)  # direct
driver.cuCtxSynchronize()
