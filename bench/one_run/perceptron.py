"""Train a perceptron with three layers on the CPU."""

import torch  # type: ignore[import-not-found, unused-ignore]

BATCH, WIDTH, LAYERS, STEPS = 512, 1024, 3, 60

torch.manual_seed(0)
layers = [torch.nn.Linear(WIDTH, WIDTH) for _ in range(LAYERS)]
model = torch.nn.Sequential(*(it for at in layers for it in (at, torch.nn.GELU())))
optimizer = torch.optim.Adam(model.parameters())
inputs, targets = torch.randn(2, BATCH, WIDTH)
for _ in range(STEPS):
    optimizer.zero_grad()
    loss = torch.nn.functional.mse_loss(model(inputs), targets)
    loss.backward()
    optimizer.step()
print(f"loss {loss.item():.4f}")
