"""Measure `gable sample` beside py-spy on a script that splits its time 75/25, for each Python.

py-spy runs at its default of 100 Hz and gable at its 1 kHz. They take turns, and the script's own
time is the best of its rounds. Exits 1 on a miss.
"""

import argparse
import sys
import tempfile
from collections import Counter
from pathlib import Path

from compare import Stacks, gable_stacks, output_of

SCRIPT = """
import time

def heavy():
    for number in range(300_000):
        number *= number

def light():
    for number in range(100_000):
        number *= number

turns = []
for _ in range(150):
    start = time.perf_counter()
    heavy()
    light()
    turns.append(time.perf_counter() - start)
print(sum(turns))
"""


def heavy_percent(stacks: Stacks) -> float:
    def samples(name: str) -> int:
        return sum(n for stack, n in stacks.items() if any(name in it for it in stack))

    return 100 * samples("heavy") / (samples("heavy") + samples("light"))


def measure(gable: str, py_spy: str, python: str, rounds: int, scratch: Path) -> bool:
    script = scratch / "split.py"
    script.write_text(SCRIPT)
    folded = scratch / "py-spy.txt"
    run = scratch / "run"
    tools: list[list[str | Path]] = [
        [],
        [gable, "sample", "--overwrite", "-d", run, "--"],
        [py_spy, "record", "-f", "raw", "-o", folded, "--"],
    ]

    def seconds(tool: list[str | Path]) -> float:
        lines = output_of(*tool, python, script).splitlines()
        return next(float(line) for line in lines if line[:1].isdigit())

    times = [[seconds(tool) for tool in tools] for _ in range(rounds)]
    alone, ours, theirs = (min(column) for column in zip(*times))
    lines = (line.rsplit(" ", 1) for line in folded.read_text().splitlines())
    their_stacks: Stacks = Counter({(stack,): int(count) for stack, count in lines})
    percent = heavy_percent(gable_stacks(gable, run))
    version = output_of(python, "--version").split()[1]
    print(
        f"| {version} | {percent:.1f}% | {ours / alone:.3f}× "
        f"| {heavy_percent(their_stacks):.1f}% | {theirs / alone:.3f}× |",
        flush=True,
    )
    return abs(percent - 75) <= 3 and ours / alone <= 1.03


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gable")
    parser.add_argument("py_spy")
    parser.add_argument("pythons", nargs="+")
    parser.add_argument("--rounds", type=int, default=5)
    given = parser.parse_args()
    print("| Python | gable's share | Its cost | py-spy's share | Its cost |")
    print("|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        met = [
            measure(given.gable, given.py_spy, python, given.rounds, Path(scratch))
            for python in given.pythons
        ]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
