"""Two Triton kernels with a planted fault each. Usage: triton_faults.py eager|graph"""

# mypy: ignore-errors
# Triton kernels are not ordinary Python, and neither package is installed where types are checked.

import sys

import torch
import triton
import triton.language as tl

SIDE = 4096
ROUNDS = 20


@triton.jit
def add_transposed(output, left, right, side: tl.constexpr):
    row = tl.program_id(0)
    columns = tl.program_id(1) * 1024 + tl.arange(0, 1024)
    across = tl.load(left + columns)
    down = tl.load(right + columns * side + row)
    total = across * 2 + down
    tl.store(output + row * side + columns, total)


@triton.jit
def look_up(table, places):
    return tl.load(table + places)


@triton.jit
def gathered_sum(output, table, side: tl.constexpr):
    items = tl.program_id(0) * 256 + tl.arange(0, 256)
    places = items * 7919 % (side * side)
    total = tl.zeros([256], tl.float32)
    for hop in range(8):
        values = look_up(table, (places + hop * 1048583) % (side * side))
        total += values * values
    tl.store(output + items, total)


def launch(output, left, right):
    add_transposed[(SIDE, SIDE // 1024)](output, left, right, SIDE)
    gathered_sum[(1024,)](output, left, SIDE)


if __name__ == "__main__":
    arrays = [torch.ones(SIDE, SIDE, device="cuda") for _ in range(3)]
    launch(*arrays)
    graph = torch.cuda.CUDAGraph()
    if sys.argv[1] == "graph":
        with torch.cuda.graph(graph):
            launch(*arrays)
    for _ in range(ROUNDS):
        if sys.argv[1] == "graph":
            graph.replay()
        else:
            launch(*arrays)
    torch.cuda.synchronize()
