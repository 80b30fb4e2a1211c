"""Trains the small GPT from a data loader, with planted faults. It prints the time of a step.

Usage: faulty_training.py STEPS BATCH [loader] [item] [churn] [FILE.json]

`loader` makes each sample slow, `item` reads the loss in every step, and `churn` empties the
allocator's cache. With a file, torch.profiler writes its trace there.
"""

import contextlib
import sys
import time

import torch  # type: ignore[import-not-found, unused-ignore]
from gpt import CONTEXT, VOCABULARY, new_model
from torch import nn

STEPS = int(sys.argv[1])
BATCH = int(sys.argv[2])
OPTIONS = sys.argv[3:]
SLOW_BATCH_SECONDS = 0.08


def tokenize() -> None:
    end = time.perf_counter() + SLOW_BATCH_SECONDS / BATCH
    while time.perf_counter() < end:
        sum(range(1000))


class Texts(torch.utils.data.Dataset):  # type: ignore[misc, type-arg, unused-ignore]
    def __len__(self) -> int:
        return STEPS * BATCH

    def __getitem__(self, index: int) -> torch.Tensor:
        if "loader" in OPTIONS:
            tokenize()
        return torch.arange(index, index + CONTEXT) % VOCABULARY


def train() -> None:
    model = new_model()
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    loader = torch.utils.data.DataLoader(Texts(), BATCH, num_workers=2, pin_memory=True)
    losses = []
    ends = []
    for batch in loader:  # data_loader
        tokens = batch.cuda(non_blocking=True)
        logits = model(tokens).flatten(0, 1)
        loss = nn.functional.cross_entropy(logits, tokens.flatten())
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        if "item" in OPTIONS:
            losses.append(loss.item())  # synchronization
        if "churn" in OPTIONS:
            torch.cuda.empty_cache()
        ends.append(time.perf_counter())
    torch.cuda.synchronize()
    first = STEPS // 2
    print(f"us per step: {(ends[-1] - ends[first]) / (STEPS - 1 - first) * 1e6:.1f}")


if __name__ == "__main__":
    files = [option for option in OPTIONS if option.endswith(".json")]
    with torch.profiler.profile() if files else contextlib.nullcontext() as peer:
        train()
    if peer:
        peer.export_chrome_trace(files[0])
