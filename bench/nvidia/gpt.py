"""A small GPT that trains, or decodes eagerly or as one CUDA graph. It prints the time of a step.

Usage: gpt.py STEPS train|decode|graph...

A further step of each mode is inside the NVTX range `last`.
"""

import sys
import time
from collections.abc import Callable

import torch  # type: ignore[import-not-found, unused-ignore]
from torch import nn

VOCABULARY = 16384
WIDTH = 768
HEADS = 12
LAYERS = 6
CONTEXT = 512
BATCH = 8


class Block(nn.Module):  # type: ignore[misc, unused-ignore]
    def __init__(self) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH))
        self.mix = nn.Linear(WIDTH, WIDTH)
        self.feed = nn.Sequential(
            nn.LayerNorm(WIDTH),
            nn.Linear(WIDTH, 4 * WIDTH),
            nn.GELU(),
            nn.Linear(4 * WIDTH, WIDTH),
        )
        self.register_buffer("past", torch.randn(2, BATCH, HEADS, CONTEXT, 64))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        heads = self.project(x).unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        memory = heads[1:]
        if not self.training:
            self.past[:, :, :, -1:] = memory
            memory = self.past
        seen = nn.functional.scaled_dot_product_attention(
            heads[0], memory[0], memory[1], is_causal=self.training
        )
        x = x + self.mix(seen.transpose(1, 2).flatten(2))
        return x + self.feed(x)


def training(model: nn.Module) -> Callable[[], None]:
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    tokens = torch.randint(VOCABULARY, (BATCH, CONTEXT), device="cuda")

    def step() -> None:
        logits = model(tokens).flatten(0, 1)
        nn.functional.cross_entropy(logits, tokens.flatten()).backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def decoding(model: nn.Module) -> Callable[[], None]:
    model.eval().requires_grad_(False)
    tokens = torch.randint(VOCABULARY, (BATCH, 1), device="cuda")

    def step() -> None:
        tokens.copy_(model(tokens).argmax(2))

    return step


def replaying(model: nn.Module) -> Callable[[], None]:
    step = decoding(model)
    step()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    replay: Callable[[], None] = graph.replay
    return replay


def seconds(step: Callable[[], None], count: int) -> float:
    start = time.perf_counter()
    for _ in range(count):
        step()
    torch.cuda.synchronize()
    return time.perf_counter() - start


def new_model() -> nn.Module:
    torch.manual_seed(0)
    with torch.device("cuda"):
        return nn.Sequential(
            nn.Embedding(VOCABULARY, WIDTH),
            *(Block() for _ in range(LAYERS)),
            nn.LayerNorm(WIDTH),
            nn.Linear(WIDTH, VOCABULARY),
        ).bfloat16()


def prepare(mode: str) -> Callable[[], None]:
    modes = {"train": training, "decode": decoding, "graph": replaying}
    return modes[mode](new_model())


def main(mode: str, steps: int) -> None:
    step = prepare(mode)
    warm_up = steps // 5
    seconds(step, warm_up)
    print(f"warm at: {time.time():.3f}", flush=True)
    timed = steps - warm_up
    print(f"us per step: {seconds(step, timed) / timed * 1e6:.1f}")
    last = torch.cuda.nvtx.range_start("last")
    seconds(step, 1)
    torch.cuda.nvtx.range_end(last)


if __name__ == "__main__":
    for mode in sys.argv[2:]:
        main(mode, int(sys.argv[1]))
