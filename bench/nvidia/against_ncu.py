#!/usr/bin/env python3
"""Compares `gable profile` with Nsight Compute on one GPU: the wall time, and the values.

It needs nvcc and ncu, and PyTorch for --torch. It prints Markdown, and exits with 1 if a goal is
missed or a value is out of tolerance.
"""

import argparse
import csv
import io
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
KERNELS = ["stream_triad", "iterate_map", "chase_pointers"]
TOP_LAUNCHES = 10
FEWEST_PASSES = 5
GOALS = {"every launch": 3, "multiplexed": 10}

DURATION = "gpu__time_duration.sum"
FADD = "sm__sass_thread_inst_executed_op_fadd_pred_on.sum"
BF16 = "sm__ops_path_tensor_src_bf16_dst_fp32.sum"
INSTRUCTIONS = "sm__sass_inst_executed.sum"
# Instructions and the bytes that they ask for are the same in every run of a launch.
EXACT = ("sm__sass_inst_", "sm__sass_thread_inst_", "sm__sass_data_bytes_")

# A part of a kernel's name, a counter, and the relative difference allowed between medians.
Check = tuple[str, str, float]
EXAMPLE_CHECKS: list[Check] = [
    ("stream_triad", "dram__bytes_read.sum", 0.02),
    ("stream_triad", "dram__bytes_write.sum", 0.02),
    *((kernel, DURATION, 0.05) for kernel in KERNELS),
]
TORCH_CHECKS: list[Check] = [
    ("nvjet_sm90_tst", BF16, 0),
    ("softmax_rows", INSTRUCTIONS, 0),
    ("softmax_rows", FADD, 0),
]

# Parts of the names of the tensor counters of each type, and how many products the script makes.
PRODUCTS = {"bf16": 3, "src_fp16": 1, "tf32": 1, "fp64": 1, "fp8": 1, "int8": 1}
PRODUCT_OPERATIONS = 2 * 4096**3


@dataclass
class Result:
    """Each launch's kernel and values, and how long the tool took."""

    launches: list[tuple[str, dict[str, str]]]
    seconds: float

    def values(self, kernel: str, counter: str) -> list[float]:
        return [
            float(values[counter].replace(",", ""))
            for name, values in self.launches
            if kernel in name and values[counter]
        ]

    def counted(self) -> list[str]:
        """The kernel of each launch that has counters."""
        return [name for name, values in self.launches if values[INSTRUCTIONS]]


def timed(command: Sequence[str], **variables: str) -> tuple[str, float]:
    print("running", *command[:2], file=sys.stderr, flush=True)
    start = time.perf_counter()
    output = subprocess.run(
        command,
        check=True,
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | variables,
    ).stdout
    return output, time.perf_counter() - start


def run_gable(
    gable: str, program: list[str], *flags: str
) -> tuple[Result, list[list[str]]]:
    """Also gives each pass's counters. The cache is empty, so the time includes planning."""
    with tempfile.TemporaryDirectory() as cache, tempfile.TemporaryDirectory() as out:
        command = [gable, "profile", "--no-roof", "-p", out, *flags, "--", *program]
        _, seconds = timed(command, XDG_CACHE_HOME=cache)
        with open(Path(out, "pmc_perf.csv"), newline="") as file:
            rows = list(csv.DictReader(file))
        runs = json.loads(Path(out, "gable.json").read_text())["passes"]
    for row in rows:
        row[DURATION] = str(int(row["End_Timestamp"]) - int(row["Start_Timestamp"]))
    passes = [run["counters"] for run in runs if run["counters"]]
    return Result([(row["Kernel_Name"], row) for row in rows], seconds), passes


def run_ncu(counters: list[str], program: list[str], *options: str) -> Result:
    """Like gable, it leaves the clocks and the caches alone."""
    output, seconds = timed(
        ["ncu", "--clock-control", "none", "--cache-control", "none", *options]
        + ["--csv", "--page", "raw", "--print-units", "base"]
        + ["--metrics", ",".join(sorted({*counters, DURATION})), *program]
    )
    _units, *rows = csv.DictReader(io.StringIO(output[output.index('"ID"') :]))
    return Result([(row["Kernel Name"], row) for row in rows], seconds)


def scaled(few: Result, many: Result, launches: int) -> float:
    """The time for `launches`, along the line through two runs, so that a start counts once."""
    extra = len(many.launches) - len(few.launches)
    each = (many.seconds - few.seconds) / extra
    return many.seconds + each * (launches - len(many.launches))


def compare_medians(checks: list[Check], ours: Result, theirs: Result) -> bool:
    print("\n| Kernel | Median launch | gable | ncu | Difference |")
    print("|---|---|--:|--:|--:|")
    within = True
    for kernel, counter, tolerance in checks:
        mine, peer = (
            statistics.median(r.values(kernel, counter)) for r in (ours, theirs)
        )
        difference = mine / peer - 1
        good = abs(difference) <= tolerance
        within &= good
        verdict = "equal" if mine == peer else f"{difference:+.2%}"
        verdict += "" if good else " (miss)"
        print(f"| `{kernel}` | `{counter}` | {mine:,.0f} | {peer:,.0f} | {verdict} |")
    return within


def compare_exact(
    ours: dict[str, Result], peers: list[Result], counters: list[str]
) -> bool:
    """Every value of every launch must be the one that ncu gives for all of that kernel's."""
    exact = [counter for counter in counters if counter.startswith(EXACT)]
    print(f"\n| {len(exact)} exact counters | Launches | Values | Not equal to ncu's |")
    print("|---|--:|--:|--:|")
    equal = bool(exact)
    for mode, result in ours.items():
        compared = differing = 0
        for kernel in KERNELS:
            for counter in exact:
                theirs = {v for peer in peers for v in peer.values(kernel, counter)}
                values = result.values(kernel, counter)
                compared += len(values)
                differing += sum({value} != theirs for value in values)
        launches = len(result.counted())
        equal &= differing == 0 and compared == launches * len(exact) > 0
        print(f"| {mode} | {launches:,} | {compared:,} | {differing:,} |")
    return equal


def compare_speed(ours: dict[str, Result], peer: dict[str, float], top: float) -> bool:
    print("\n| Tool | Seconds | The quicker ncu over this | Goal |\n|---|--:|--:|--:|")
    for mode, seconds in peer.items():
        print(f"| ncu, {mode} replay | {seconds:.1f} | | |")
    met = True
    for mode, goal in GOALS.items():
        ratio = min(peer.values()) / ours[mode].seconds
        met &= ratio >= goal
        print(f"| gable, {mode} | {ours[mode].seconds:.1f} | {ratio:.1f} | {goal} |")
    seconds = ours["top"].seconds
    print(f"| ncu, the launches of `--top` | {top:.1f} | | |")
    print(f"| gable, `--top` | {seconds:.1f} | {top / seconds:.1f} | |")
    return met


def compare_example(gable: str, binary: str, launches: int, ncu_launches: int) -> bool:
    program = [binary, str(launches)]
    _, alone = timed(program)
    every, passes = run_gable(gable, program, "--rerun")
    top_flags = ["--rerun", "--top", "1", "--top-launches", str(TOP_LAUNCHES)]
    ours = {
        "every launch": every,
        "multiplexed": run_gable(gable, program, "--iteration-multiplexing")[0],
        "top": run_gable(gable, program, *top_flags)[0],
    }
    counters = [counter for one in passes for counter in one]
    costliest = next(kernel for kernel in KERNELS if kernel in ours["top"].counted()[0])

    peers, seconds, top_seconds = [], {}, []
    for mode in ["kernel", "application"]:
        options = ["--replay-mode", mode]
        top = run_ncu(
            counters, program, *options, "-k", costliest, "-c", str(TOP_LAUNCHES)
        )
        many = run_ncu(counters, program, *options, "-c", str(ncu_launches))
        peers += [top, many]
        seconds[mode] = scaled(top, many, launches)
        top_seconds.append(top.seconds)
        print(
            f"ncu's {mode} replay took {top.seconds:.1f} s for {len(top.launches)} launches",
            f"and {many.seconds:.1f} s for {len(many.launches)}.",
            flush=True,
        )
    print(
        f"\n{len(counters)} counters in {len(passes)} passes, over {launches:,} launches.",
        f"The program alone takes {alone:.2f} s.",
    )
    return all(
        [
            len(passes) >= FEWEST_PASSES,
            all(len(ours[mode].counted()) == launches for mode in GOALS),
            compare_speed(ours, seconds, min(top_seconds)),
            compare_exact(ours, peers, counters),
            compare_medians(EXAMPLE_CHECKS, every, peers[1]),
            compare_medians(EXAMPLE_CHECKS, ours["multiplexed"], peers[1]),
        ]
    )


def compare_torch(gable: str) -> bool:
    script = [sys.executable, str(HERE / "torch_and_triton.py")]
    ours, _ = run_gable(gable, script, "--rerun")
    checked = [counter for _, counter, _ in TORCH_CHECKS]
    within = compare_medians(TORCH_CHECKS, ours, run_ncu(checked, script))
    print("\n| Tensor operations | gable | 2·M·N·K | Difference |\n|---|--:|--:|--:|")
    for kind, count in PRODUCTS.items():
        total = sum(
            float(value)
            for _, values in ours.launches
            for counter, value in values.items()
            if counter.startswith("sm__ops_path_tensor") and kind in counter
        )
        expected = count * PRODUCT_OPERATIONS
        within &= abs(total / expected - 1) <= 0.01
        print(f"| {kind} | {total:,.0f} | {expected:,} | {total / expected - 1:+.2%} |")
    return within


def report_unselected(gable: str, binary: str) -> None:
    """The program times its own empty launches, of which gable counts the first alone."""
    log = Path(f"{binary}.log")
    program = ["sh", "-c", '"$0" timed >> "$1"', binary, str(log)]
    timed(program)
    run_gable(gable, program, "--rerun", "--block", "17.2", "--dispatch", "0")
    run_gable(gable, program, "--dispatch", "0:10")
    lines = log.read_text().splitlines()
    alone, times, *passes, multiplexed = (float(line.split()[-1]) for line in lines)
    print("\n| A launch that is not selected | ns |\n|---|--:|")
    print(f"| Without gable | {alone:,.0f} |\n| In the run for times | {times:,.0f} |")
    print(f"| In a pass | {statistics.median(passes):,.0f} |")
    print(f"| In a multiplexed run | {multiplexed:,.0f} |")


def build(source: Path, directory: str) -> str:
    binary = f"{directory}/{source.stem}"
    subprocess.run(["nvcc", "-O2", "-arch=native", source, "-o", binary], check=True)
    return binary


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gable")
    parser.add_argument("--launches", type=int, default=1000)
    parser.add_argument(
        "--ncu-launches", type=int, default=200, help="scale from these"
    )
    parser.add_argument("--torch", action="store_true", help="check PyTorch instead")
    flags = parser.parse_args()
    if flags.torch:
        return compare_torch(flags.gable)
    with tempfile.TemporaryDirectory() as scratch:
        example = build(HERE.parents[1] / "examples/three_limits.cu", scratch)
        met = compare_example(flags.gable, example, flags.launches, flags.ncu_launches)
        report_unselected(
            flags.gable, build(HERE.parent / "trace/launches.cu", scratch)
        )
        return met


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
