"""Trains a layer with DistributedDataParallel over NCCL. Start it with torchrun."""

import torch  # type: ignore[import-not-found, unused-ignore]
from torch import distributed, nn

WIDTH = 4096
STEPS = 20


def main() -> None:
    distributed.init_process_group("nccl")
    torch.cuda.set_device(distributed.get_rank())
    layer = nn.parallel.DistributedDataParallel(nn.Linear(WIDTH, WIDTH, device="cuda"))
    inputs = torch.ones(WIDTH, WIDTH, device="cuda")
    for _ in range(STEPS):
        loss = layer(inputs).mean()
        loss.backward()
        # With one rank, NCCL launches a kernel only for a reduction that scales.
        distributed.all_reduce(loss.detach(), distributed.ReduceOp.AVG)
    torch.cuda.synchronize()
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()
