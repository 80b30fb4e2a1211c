#!/usr/bin/env python3
"""Measures the figures that need a GPU with an earlier build and a new one, in turns.

It needs nvcc and PyTorch. It prints Markdown, and exits with 1 if a figure is over 5% worse.
"""

import argparse
import csv
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from against_ncu import EXACT, HERE, Result, build, run_gable, timed

MOST_RATIO = 1.05

# By name. Less is better.
Figures = dict[str, float]


@dataclass
class Release:
    gable: str
    example: list[str]
    launches: str
    is_old: bool

    def profile(self, program: list[str], *flags: str) -> Result:
        # Passes are the default of 0.1.0, which has no flag for them and takes no PC samples.
        newer = ["--rerun", "--no-pc-sampling"] if self.is_old else []
        return run_gable(self.gable, program, *(f for f in flags if f not in newer))[0]


def passes(release: Release) -> Figures:
    same_work = ["--rerun", "--no-pc-sampling"]
    every = release.profile(release.example, *same_work)
    top = ["--top", "1", "--top-launches", "10"]
    exact = (
        float(value)
        for _, values in every.launches
        for counter, value in values.items()
        if counter.startswith(EXACT) and value
    )
    return {
        "every launch, s": every.seconds,
        "its exact counters, their sum": sum(exact),
        "`--top 1`, s": release.profile(release.example, *same_work, *top).seconds,
    }


def lines(release: Release) -> Figures:
    """What a user waits for, who has not asked for less than the new build gives."""
    flags = ["--iteration-multiplexing"]
    return {
        "with lines: every launch, s": release.profile(
            release.example, "--rerun"
        ).seconds,
        "with lines: multiplexed, s": release.profile(release.example, *flags).seconds,
    }


def multiplexed(release: Release) -> Figures:
    flags = ["--no-pc-sampling", "--iteration-multiplexing"]
    return {"multiplexed, s": release.profile(release.example, *flags).seconds}


def unselected(release: Release) -> Figures:
    with tempfile.NamedTemporaryFile("r") as log:
        program = ["sh", "-c", '"$0" timed >> "$1"', release.launches, log.name]
        flags = ["--no-pc-sampling", "--dispatch"]
        release.profile(program, "--rerun", "--block", "17.2", *flags, "0")
        release.profile(program, "--iteration-multiplexing", *flags, "0:10")
        times, *passes, rotation = (float(line.split()[-1]) for line in log)
    return {
        "a launch in a pass, ns": statistics.median(passes),
        "in the run for times, ns": times,
        "in a multiplexed run, ns": rotation,
    }


def torch(release: Release) -> Figures:
    script = [sys.executable, str(HERE / "torch_and_triton.py")]
    seconds = release.profile(script, "--rerun", "--no-pc-sampling").seconds
    return {"passes of PyTorch, s": seconds}


def ceilings(release: Release) -> Figures:
    with tempfile.TemporaryDirectory() as out:
        command = [release.gable, "profile", "--bench-only", "-p", out]
        _, seconds = timed(command)
        with open(Path(out, "roofline.csv"), newline="") as file:
            roofs = next(csv.DictReader(file))
    names = ["HBMBw", "L2Bw", "L1Bw", "LDSBw", "FP32Flops", "MFMABF16Flops"]
    return {"ceilings, s": seconds} | {
        f"{name}, ns for 10^9": 1e9 / float(roofs[name]) for name in names
    }


def trace(release: Release, flags: list[str], program: list[str]) -> tuple[str, int]:
    """The program's output, and the bytes of the trace."""
    with tempfile.TemporaryDirectory() as out:
        output, _ = timed([release.gable, "trace", "-d", out, *flags, "--", *program])
        return output, sum(file.stat().st_size for file in Path(out).iterdir())


def traces(release: Release) -> Figures:
    program = [release.launches, "timed"]
    return {
        f"a launch in `{' '.join(['trace', *flags])}`, ns": float(
            trace(release, ["--raw", *flags], program)[0].split()[-1]
        )
        for flags in ([], ["-s"])
    }


def export(release: Release) -> Figures:
    script = [sys.executable, str(HERE.parent / "trace/torch_programs.py")]
    program = ["sh", "-c", '"$@"; date "+exited: %s.%N"', "sh", *script, "operations"]
    flags = ["-f", "pftrace"] + ([] if release.is_old else ["--torch-trace=no"])
    output, size = trace(release, flags, program)
    exited = float(re.findall(r"exited: (\S+)", output)[0])
    return {
        "from exit to Perfetto, s": time.time() - exited,
        "that file, MB": size / 1e6,
    }


def compare(
    check: Callable[[Release], Figures], releases: list[Release], rounds: int
) -> bool:
    runs = [[check(release) for release in releases] for _ in range(rounds)]
    is_met = True
    for name in runs[0][0]:
        old, new = (statistics.median(run[at][name] for run in runs) for at in (0, 1))
        is_met &= new / old <= MOST_RATIO
        miss = "" if new / old <= MOST_RATIO else " (miss)"
        print(f"| {name} | {old:.5g} | {new:.5g} | {new / old:.3f}{miss} |", flush=True)
    return is_met


def main() -> int:
    slow = [passes, lines, torch]
    quick = [multiplexed, unselected, ceilings, traces, export]
    checks = {check.__name__: check for check in quick + slow}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("old", help="a release build of the earlier commit")
    parser.add_argument("new", help="one of the new commit")
    parser.add_argument("--checks", nargs="+", choices=checks, default=list(checks))
    parser.add_argument("--rounds", type=int, default=3, help="of the quick checks")
    options = parser.parse_args()
    print("| Figure | Old | New | Ratio |\n|---|--:|--:|--:|")
    is_met = True
    with tempfile.TemporaryDirectory() as scratch:
        example = [build(HERE.parents[1] / "examples/three_limits.cu", scratch), "1000"]
        launches = build(HERE.parent / "trace/launches.cu", scratch)
        releases = [
            Release(options.old, example, launches, True),
            Release(options.new, example, launches, False),
        ]
        for name in options.checks:
            rounds = options.rounds if checks[name] in quick else 1
            try:
                is_met &= compare(checks[name], releases, rounds)
            except subprocess.SubprocessError as error:
                print(f"| {name} | | | {error} |")
                is_met = False
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
