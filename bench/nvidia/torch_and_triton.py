"""A program to profile: matrix products of every type through PyTorch, and a Triton kernel."""

# mypy: ignore-errors
# Triton kernels are not ordinary Python, and neither package is installed where types are checked.

import torch
import triton
import triton.language as tl

SIZE = 4096


@triton.jit
def softmax_rows(output, matrix, width: tl.constexpr):
    places = tl.program_id(0) * width + tl.arange(0, width)
    row = tl.load(matrix + places).to(tl.float32)
    weights = tl.exp(row - tl.max(row))
    tl.store(output + places, weights / tl.sum(weights))


if __name__ == "__main__":
    torch.manual_seed(0)
    factor = torch.randn(SIZE, SIZE, device="cuda", dtype=torch.bfloat16)
    result = torch.empty(SIZE, SIZE, device="cuda")
    for _ in range(3):
        softmax_rows[(SIZE,)](result, factor @ factor, SIZE)
    torch.backends.cuda.matmul.allow_tf32 = True
    for kind in (torch.float16, torch.float32, torch.float64):
        torch.mm(factor.to(kind), factor.to(kind))
    one = torch.ones((), device="cuda")
    fp8, int8 = factor.to(torch.float8_e4m3fn), factor.to(torch.int8)
    torch._scaled_mm(fp8, fp8.t(), one, one, out_dtype=torch.bfloat16)
    torch._int_mm(int8, int8.t())
    print(f"rows sum to {result.sum().item() / SIZE:.3f}")
