"""Measure `gable sample` beside `perf record --call-graph dwarf`, both at 1 kHz.

Needs perf and a C++ compiler. The tools take turns, and each time is divided by that of the program
alone in the same round. Exits 1 on a miss.
"""

import argparse
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

Stacks = Counter[tuple[str, ...]]


@dataclass
class Tool:
    title: str
    command: list[str]
    whole: list[float] = field(default_factory=list)
    inside: list[float] = field(default_factory=list)
    processor: list[float] = field(default_factory=list)


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, capture_output=True, check=True, text=True).stdout


def processor_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def timed(command: list[str]) -> tuple[float, float, float]:
    """Seconds of the whole command, of the program by its own clock, and on all processors."""
    start, used = time.perf_counter(), processor_seconds()
    output = output_of(*command)
    return (
        time.perf_counter() - start,
        float(output.split()[0]),
        processor_seconds() - used,
    )


def gable_stacks(gable: str, run: Path) -> Stacks:
    folded = output_of(
        gable, "convert", run, "-f", "folded", "-d", run.parent, "--overwrite"
    )
    stacks: Stacks = Counter()
    for line in Path(folded.strip()).read_text().splitlines():
        stack, count = line.rsplit(" ", 1)
        stacks[tuple(stack.split(";"))] += int(count)
    return stacks


def perf_stacks(data: Path) -> Stacks:
    script = output_of("perf", "script", "--no-inline", "-F", "ip,sym", "-i", data)
    samples = (
        sample.strip().splitlines() for sample in script.split("\n\n") if sample.strip()
    )
    return Counter(
        tuple(line.split(maxsplit=1)[-1] for line in lines) for lines in samples
    )


def share(stacks: Stacks, function: str) -> float:
    return (
        100
        * sum(count for stack, count in stacks.items() if function in stack)
        / stacks.total()
    )


def size(path: Path) -> int:
    return sum(
        file.stat().st_size for file in [path, *path.rglob("*")] if file.is_file()
    )


def measure(gable: str, scratch: Path, rounds: int, work: int) -> bool:
    program = [str(scratch / "split"), str(work)]
    source = Path(__file__).with_name("split.cpp")
    output_of("c++", "-O2", "-g", "-fomit-frame-pointer", source, "-o", program[0])
    record = [
        "record",
        "-N",
        "-e",
        "task-clock",
        "-F",
        "1000",
        "--call-graph",
        "dwarf",
        "-o",
    ]
    tools = [
        Tool("gable", [gable, "sample", "-d", str(scratch / "gable")]),
        Tool(
            "timer",
            [gable, "sample", "--sample-method=timer", "-d", str(scratch / "timer")],
        ),
        Tool("wall", [gable, "sample", "--clock=wall", "-d", str(scratch / "wall")]),
        Tool("perf", ["perf", *record, str(scratch / "perf")]),
    ]
    alone = []
    for _ in range(rounds):
        alone.append(timed(program))
        for tool in tools:
            shutil.rmtree(scratch / tool.title, ignore_errors=True)
            whole, inside, processor = timed([*tool.command, "--", *program])
            tool.whole.append(whole / alone[-1][0])
            tool.inside.append(inside / alone[-1][1])
            tool.processor.append(processor / alone[-1][2])

    seconds = [whole for whole, _, _ in alone]
    print(
        f"alone: {statistics.median(seconds):.2f} s ({min(seconds):.2f} to {max(seconds):.2f})\n"
    )
    print(
        "| Tool | Command | Program | CPU time | Samples | Reach `main` | Split | Output |"
    )
    print("|---|---|---|---|---|---|---|---|")
    met = False
    for tool in tools:
        path = scratch / tool.title
        stacks = (
            perf_stacks(path) if tool.title == "perf" else gable_stacks(gable, path)
        )
        whole, inside = statistics.median(tool.whole), statistics.median(tool.inside)
        main, large, small = (
            share(stacks, name) for name in ("main", "large_part", "small_part")
        )
        print(
            f"| {tool.title} | {whole:.3f}× | {inside:.3f}× "
            f"| {statistics.median(tool.processor):.3f}× | {stacks.total()} | {main:.2f}% "
            f"| {large:.1f} / {small:.1f} | {size(path) / 1e6:.2f} MB |"
        )
        if tool.title == "gable":
            is_small = size(path) * 10 <= size(scratch / "perf")
            met = whole <= 1.05 and main >= 99 and abs(large - 75) <= 3 and is_small
    return met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gable", default="target/release/gable")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument(
        "--work", type=int, default=200, help="rounds of the program's own loop"
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        return (
            0
            if measure(options.gable, Path(scratch), options.rounds, options.work)
            else 1
        )


if __name__ == "__main__":
    sys.exit(main())
