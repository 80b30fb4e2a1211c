"""Writes PyTorch's own trace of a transformer and of a convolutional network, and prints its count of their FLOPs."""

import json
import sys

import torch
from torch import nn
from torch.utils import flop_counter

aten = torch.ops.aten


def attention(query, key, value, *_, **__):
    return flop_counter.sdpa_flop_count(query, key, value)


def attention_backward(gradient, query, key, value, *_, **__):
    return flop_counter.sdpa_backward_flop_count(gradient, query, key, value)


# PyTorch applies these formulas of its own only to the GPU's attention.
ON_THE_CPU = {
    aten._scaled_dot_product_flash_attention_for_cpu: attention,
    aten._scaled_dot_product_flash_attention_for_cpu_backward: attention_backward,
}
transformer = nn.TransformerEncoderLayer(32, 4, 48, dropout=0.0, batch_first=True)
network = nn.Sequential(
    nn.Conv2d(3, 8, (3, 5), stride=(2, 1), padding=(1, 2)),
    nn.BatchNorm2d(8),
    nn.Conv2d(8, 12, 3, dilation=2),
    nn.ConvTranspose2d(12, 4, 3, stride=2, output_padding=1),
    nn.Flatten(2),
    nn.Conv1d(4, 6, 5, stride=3),
)


def step():
    transformer(torch.randn(3, 10, 32)).sum().backward()
    network(torch.randn(2, 3, 17, 14)).sum().backward()
    first = torch.randn(5, 6, 7, requires_grad=True)
    (first @ torch.randn(5, 7, 9)).sum().backward()
    heads = torch.randn(2, 3, 8, 16, requires_grad=True)
    nn.functional.scaled_dot_product_attention(
        heads, heads, heads, is_causal=True
    ).sum().backward()


if sys.argv[1:] == ["once"]:
    step()
    sys.exit()
with torch.profiler.profile(record_shapes=True) as profile:
    step()
profile.export_chrome_trace("trace.json")
with flop_counter.FlopCounterMode(display=False, custom_mapping=ON_THE_CPU) as counter:
    step()
print(
    json.dumps(
        {
            str(name).replace(".", "::"): flops
            for name, flops in counter.get_flop_counts()["Global"].items()
        }
    )
)
