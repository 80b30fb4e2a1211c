"""Compare the predictions of `rocprof-sys-causal` with really making each function faster.

The program has two threads, and its longest function is not on the critical path. Needs a C
compiler and two idle cores. Exits 1 on a miss.
"""

import argparse
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

SOURCE = (
    Path(__file__).parents[1] / "crates/gable/tests/region_programs/critical_path.c"
)
WORK = {"longest": 100, "first": 70, "second": 60}
ROUNDS = 7
MOST_POINTS = 5


def output_of(*command: object, directory: Path) -> str:
    words = [str(word) for word in command]
    return subprocess.run(
        words, cwd=directory, check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def main() -> int:
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("gable", type=Path)
    gable = flags.parse_args().gable.resolve()
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        output_of(gable, "shims", ".", directory=directory)
        linking = [
            "-Iinclude",
            "-Llib",
            "-lrocprof-sys-user",
            "-Wl,-rpath,$ORIGIN/lib",
            "-pthread",
        ]
        output_of("cc", "-O2", "-g", SOURCE, "-o", "app", *linking, directory=directory)

        def seconds(halved: str) -> float:
            work = [
                steps // 2 if function == halved else steps
                for function, steps in WORK.items()
            ]
            return float(output_of("./app", 100, *work, directory=directory).split()[0])

        times = [
            {function: seconds(function) for function in ["", *WORK]}
            for _ in range(ROUNDS)
        ]
        causal = [
            "bin/rocprof-sys-causal",
            "-s",
            "0,50",
            "-F",
            "|".join(WORK),
            "--",
            "./app",
            2000,
        ]
        table = output_of(*causal, *WORK.values(), directory=directory)
    predictions = dict(re.findall(r"^(\w+) +50% +(\S+)%", table, re.MULTILINE))
    misses = 0
    print("| Halved | Predicted | Measured |\n|---|--:|--:|")
    for function in WORK:
        measured = statistics.median(
            100 * (1 - run[function] / run[""]) for run in times
        )
        misses += abs(float(predictions[function]) - measured) > MOST_POINTS
        print(f"| `{function}` | {predictions[function]}% | {measured:.1f}% |")
    return int(misses > 0)


if __name__ == "__main__":
    sys.exit(main())
