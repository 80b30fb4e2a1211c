"""A few steps of a small transformer, with an NVTX range around each part of a step."""

import sys

import torch  # type: ignore[import-not-found, unused-ignore]
from torch import nn
from torch.cuda import nvtx  # type: ignore[import-not-found, unused-ignore]

VOCABULARY = 8192
WIDTH = 768


def train(steps: int) -> None:
    torch.manual_seed(0)
    layer = nn.TransformerEncoderLayer(WIDTH, 12, dropout=0, batch_first=True)
    model = nn.Sequential(
        nn.Embedding(VOCABULARY, WIDTH), layer, nn.Linear(WIDTH, VOCABULARY)
    ).to("cuda", torch.bfloat16)
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    tokens = torch.randint(VOCABULARY, (16, 512), device="cuda")
    for _ in range(steps):
        with nvtx.range("step"):
            with nvtx.range("forward"):
                logits = model(tokens).flatten(0, 1)
                loss = nn.functional.cross_entropy(logits, tokens.flatten())
            with nvtx.range("backward"):
                loss.backward()
            with nvtx.range("optimizer"):
                optimizer.step()
                optimizer.zero_grad()
    print("loss", loss.item())


if __name__ == "__main__":
    train(int(sys.argv[1]))
