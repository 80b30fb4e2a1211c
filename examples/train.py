"""The training loop of docs/guide.md. It runs on a GPU if there is one."""

import sys

import torch
from torch import nn

STEPS = 12
BATCH = 8
LENGTH = 64
WORDS = [f"word{number}" for number in range(8000)]
NUMBERS = {word: number for number, word in enumerate(WORDS)}


def tokenize(text):
    return torch.tensor([WORDS.index(word) for word in text])


class Texts(torch.utils.data.Dataset):
    def __len__(self):
        return STEPS * BATCH

    def __getitem__(self, index):
        return tokenize(WORDS[-1 - index :: -7][:LENGTH])


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(len(WORDS), 128)
        self.widen = nn.Linear(128, 512)
        self.narrow = nn.Linear(512, 128)

    def forward(self, tokens):
        hidden = self.widen(self.embed(tokens)).relu()
        return self.narrow(hidden)


def train(end_of_step=lambda: None):
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = Model().to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for tokens in torch.utils.data.DataLoader(Texts(), BATCH):
        loss = model(tokens.to(device)).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        end_of_step()
    print(f"trained for {STEPS} steps")


def train_under_torch_profiler(path):
    schedule = torch.profiler.schedule(wait=1, warmup=1, active=8, repeat=1)
    with torch.profiler.profile(
        schedule=schedule,
        record_shapes=True,
        on_trace_ready=lambda profiler: profiler.export_chrome_trace(path),
    ) as profiler:
        train(profiler.step)


if len(sys.argv) > 1:
    train_under_torch_profiler(sys.argv[1])
else:
    train()
