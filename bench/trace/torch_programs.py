"""PyTorch programs that know nothing of gable. The first argument names one."""

import sys
import time

import torch  # type: ignore[import-not-found, unused-ignore]
from torch import multiprocessing

OPERATIONS = 50_000


def add_many(count: int) -> None:
    values = torch.zeros(1024, device="cuda")
    for _ in range(count):
        values.add_(1)
    torch.cuda.synchronize()


def replay_graph(launches: int) -> None:
    """Launches a graph of 7 kernels, inside a range."""
    values = torch.zeros(1024, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(7):
            values.add_(1)
    with torch.cuda.nvtx.range("replay"):
        for _ in range(launches):
            graph.replay()
    assert values[0].item() == 7 * launches


def with_worker() -> None:
    worker = multiprocessing.get_context("spawn").Process(
        target=replay_graph, args=(30,)
    )
    worker.start()
    replay_graph(20)
    worker.join()
    assert worker.exitcode == 0


def operations() -> None:
    add_many(OPERATIONS)
    print("work ended:", time.time())


def profiled(count: int, path: str) -> None:
    add_many(10)
    with torch.profiler.profile() as profiler:
        add_many(count)
        ended = time.time()
    profiler.export_chrome_trace(path)
    print("seconds to stop and export:", time.time() - ended)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["with-worker"]:
            with_worker()
        case ["operations"]:
            operations()
        case ["profiled", path]:
            profiled(OPERATIONS, path)
        case ["second-client", path]:
            profiled(100, path)
        case _:
            sys.exit("no such program")
