#!/usr/bin/env python3
"""Compares `gable profile` with Nsight Compute on one GPU: the values, and the wall time.

Usage: against_ncu.py GABLE. It needs nvcc, ncu and PyTorch, prints Markdown, and exits with 1
if a value is out of tolerance.
"""

import csv
import io
import json
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
LAUNCHES = 100
DURATION = "gpu__time_duration.sum"
FFMA = "sm__sass_thread_inst_executed_op_ffma_pred_on.sum"
FADD = "sm__sass_thread_inst_executed_op_fadd_pred_on.sum"
BF16 = "sm__ops_path_tensor_src_bf16_dst_fp32.sum"
INSTRUCTIONS = "sm__sass_inst_executed.sum"

# A part of a kernel's name, a counter, and the relative difference allowed.
Check = tuple[str, str, float]
EXAMPLE_CHECKS: list[Check] = [
    ("stream_triad", INSTRUCTIONS, 0),
    ("iterate_map", INSTRUCTIONS, 0),
    ("chase_pointers", INSTRUCTIONS, 0),
    ("stream_triad", FFMA, 0),
    ("iterate_map", FFMA, 0),
    ("iterate_map", FADD, 0),
    ("stream_triad", "dram__bytes_read.sum", 0.02),
    ("stream_triad", "dram__bytes_write.sum", 0.02),
    ("stream_triad", DURATION, 0.05),
    ("iterate_map", DURATION, 0.05),
    ("chase_pointers", DURATION, 0.05),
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

    def median(self, kernel: str, counter: str) -> float:
        return statistics.median(
            float(values[counter].replace(",", ""))
            for name, values in self.launches
            if kernel in name
        )


def timed(command: list[str]) -> tuple[str, float]:
    start = time.perf_counter()
    output = subprocess.run(
        command, check=True, stdout=subprocess.PIPE, text=True
    ).stdout
    return output, time.perf_counter() - start


def run_gable(
    gable: str, workload: Path, program: list[str]
) -> tuple[Result, list[str]]:
    """Also gives the counters that were measured."""
    _, seconds = timed([gable, "profile", "-p", str(workload), "--", *program])
    with open(workload / "pmc_perf.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    for row in rows:
        row[DURATION] = str(int(row["End_Timestamp"]) - int(row["Start_Timestamp"]))
    passes = json.loads((workload / "gable.json").read_text())["passes"]
    counters = [counter for one in passes for counter in one["counters"]]
    return Result([(row["Kernel_Name"], row) for row in rows], seconds), counters


def run_ncu(counters: list[str], program: list[str], *options: str) -> Result:
    """Like gable, it leaves the clocks and the caches alone."""
    output, seconds = timed(
        ["ncu", "--clock-control", "none", "--cache-control", "none", *options]
        + ["--csv", "--page", "raw", "--print-units", "base"]
        + ["--metrics", ",".join(sorted({*counters, DURATION})), *program]
    )
    _units, *rows = csv.DictReader(io.StringIO(output[output.index('"ID"') :]))
    return Result([(row["Kernel Name"], row) for row in rows], seconds)


def compare(checks: list[Check], ours: Result, theirs: Result) -> bool:
    within = True
    for kernel, counter, tolerance in checks:
        mine, peer = ours.median(kernel, counter), theirs.median(kernel, counter)
        difference = mine / peer - 1
        good = abs(difference) <= tolerance
        within &= good
        verdict = ("equal" if mine == peer else f"{difference:+.2%}") + (
            "" if good else " (miss)"
        )
        print(
            f"| `{kernel}` | `{counter}` | {mine:,.0f} | {peer:,.0f} | {verdict} |",
            flush=True,
        )
    return within


def compare_products(ours: Result) -> bool:
    print("\n| Tensor operations | gable | 2·M·N·K | Difference |\n|---|--:|--:|--:|")
    within = True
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


def main(gable: str, scratch: Path) -> bool:
    source = HERE.parents[1] / "examples/three_limits.cu"
    example = [str(scratch / "three_limits"), str(LAUNCHES)]
    subprocess.run(
        ["nvcc", "-O2", "-arch=native", str(source), "-o", example[0]], check=True
    )
    _, alone = timed(example)
    ours, counters = run_gable(gable, scratch / "example", example)
    theirs = run_ncu(counters, example)
    print(
        "| Kernel | Counter (median launch) | gable | ncu | Difference |\n|---|---|--:|--:|--:|"
    )
    within = compare(EXAMPLE_CHECKS, ours, theirs)

    script = [sys.executable, str(HERE / "torch_and_triton.py")]
    ours_on_torch, _ = run_gable(gable, scratch / "torch", script)
    checked = [counter for _, counter, _ in TORCH_CHECKS]
    within &= compare(TORCH_CHECKS, ours_on_torch, run_ncu(checked, script))
    within &= compare_products(ours_on_torch)

    print(
        f"\n{len(counters)} counters over {LAUNCHES} launches; the program alone takes",
        end=" ",
    )
    print(f"{alone:.2f} s.\n\n| Tool | Wall time | Ratio |\n|---|--:|--:|")
    for tool, result in [("gable profile", ours), ("ncu", theirs)]:
        print(
            f"| `{tool}` | {result.seconds:.1f} s | {result.seconds / ours.seconds:.1f} |"
        )
    return within


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        sys.exit(0 if main(sys.argv[1], Path(directory)) else 1)
