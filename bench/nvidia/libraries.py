"""A program to profile: kernels of cuDNN, cuBLAS, FlashAttention and Triton, inside the NVTX range `last`."""

# mypy: ignore-errors
# PyTorch is not installed where types are checked.

import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch_and_triton import softmax_rows

torch.manual_seed(0)
torch.set_default_device("cuda")
convolutions = nn.Sequential(
    nn.Conv2d(64, 128, 3, padding=1),
    nn.BatchNorm2d(128),
    nn.ReLU(),
    nn.Conv2d(128, 256, 3, stride=2),
    nn.MaxPool2d(2),
    nn.Conv2d(256, 256, 1),
).to(torch.float16, memory_format=torch.channels_last)
images = torch.randn(128, 64, 56, 56).to(
    torch.float16, memory_format=torch.channels_last
)
heads = torch.randn(3, 8, 16, 2048, 128, dtype=torch.bfloat16, requires_grad=True)
square = torch.randn(4096, 4096)
result = torch.empty_like(square)


def step() -> None:
    convolutions(images).sum().backward()
    for backend in (SDPBackend.FLASH_ATTENTION, SDPBackend.CUDNN_ATTENTION):
        with sdpa_kernel(backend):
            attention = nn.functional.scaled_dot_product_attention
            attention(*heads, is_causal=True).sum().backward()
    torch.mv(square @ square, square[0])
    softmax_rows[(len(square),)](result, square, len(square))
    torch.cuda.synchronize()


step()
last = torch.cuda.nvtx.range_start("last")
step()
torch.cuda.nvtx.range_end(last)
