"""Answers each line on its input with a sum, which takes some work inside a ROCTx range.

With an argument, PyTorch works it out.
"""

import ctypes
import selectors
import sys

if sys.argv[1:]:
    import torch

runtime = ctypes.CDLL(None)


def answer(number):
    if sys.argv[1:]:
        return int(torch.full([20000], number).sum())
    has_ranges = hasattr(runtime, "roctxRangePushA")
    if has_ranges:
        runtime.roctxRangePushA(b"request")
    total = sum(number for _ in range(20000))
    if has_ranges:
        runtime.roctxRangePop()
    return total


selector = selectors.DefaultSelector()
selector.register(sys.stdin, selectors.EVENT_READ)
while selector.select() and (line := sys.stdin.readline()):
    print(answer(int(line)), flush=True)
