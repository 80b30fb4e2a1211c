#!/usr/bin/env python3
"""Checks that `gable profile` points at planted faults, with the shares that ncu gives their lines.

It needs nvcc, ncu, PyTorch and Triton. It prints Markdown, and exits with 1 if a goal is missed.
"""

import csv
import re
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

from against_ncu import HERE
from one_run import Bench, Kernel, main

# For each kernel, texts of which the planted line has one.
PLANTED = {
    "coalescing_fault": ["in[8 * item()]"],
    "banks_fault": ["tile[threadIdx.x][row]"],
    "registers_fault": ["__ldcv(&in[at])"],
    "divergence_fault": ["kPath == "],
    "grid_fault": ["const float4 x = in[at]"],
    "atomics_fault": ["atomicAdd(total, in[item()])"],
    "add_transposed": ["down = tl.load"],
    "gathered_sum": ["return tl.load"],
}
CUDA = HERE / "faults.cu"
TRITON = HERE / "triton_faults.py"
MOST_POINTS = 5


def ncu_shares(
    bench: Bench, source: Path, command: list[str]
) -> dict[str, Counter[int]]:
    """For each kernel, the samples that fell on each line of the source."""
    report = bench.directory / f"{source.stem}.ncu-rep"
    if not report.exists():
        kernels = ["-k", "regex:" + "|".join(PLANTED), "-c", "12"]
        controls = ["--clock-control", "none", "--cache-control", "none"]
        # In a single pass, a kernel finds the caches as the one before has left them.
        metrics = ["--metrics", "group:smsp__pcsamp_warp_stall_reasons"]
        passes = ["--warp-sampling-max-passes", "1", "--warp-sampling-interval", "0"]
        words = [*metrics, *passes, *controls, *kernels, "-o", str(report)]
        bench.run(f"{source.stem}-ncu", ["ncu", *words, *command])
    view = ["--page", "source", "--print-source", "cuda,sass", "--csv"]
    shares = {}
    for kernel in PLANTED:
        words = ["ncu", "-i", str(report), "-k", kernel, "-s", "1", "-c", "1", *view]
        table = subprocess.run(words, check=False, capture_output=True, text=True)
        shares[kernel] = by_line(source, table.stdout)
    return shares


def by_line(source: Path, table: str) -> Counter[int]:
    """ncu lists an instruction under each call that it was inlined at too."""
    lines: dict[int, set[str]] = {}
    samples: dict[str, int] = {}
    is_own = False
    addresses: set[str] = set()
    for row in csv.reader(table.splitlines()):
        if row[:1] == ["File Path"]:
            is_own = Path(row[1]).name == source.name
        elif is_own and row[0].isdigit():
            addresses = lines.setdefault(int(row[0]), set())
        elif is_own and len(row) > 4 and row[2].startswith("0x"):
            addresses.add(row[2])
            samples[row[2]] = int(row[4])
    found: Counter[int] = Counter()
    for address, count in samples.items():
        holders = [(len(own), line) for line, own in lines.items() if address in own]
        found[min(holders)[1]] += count
    return found


def check_kernel(bench: Bench, name: str, kernel: Kernel, theirs: Counter[int]) -> None:
    lines = kernel["lines"]
    texts = PLANTED[kernel["name"]]
    planted = [
        (rank, line["source"]["line"])
        for rank, line in enumerate(lines, 1)
        if any(text in (line["text"] or "") for text in texts)
    ]
    rank, number = planted[0] if planted else (0, 0)
    named_lines = re.findall(r"(\d+) has ", kernel["verdict"]["where"] or "")
    is_named = any(str(number) in named_lines for _, number in planted)
    ours = Counter({it["source"]["line"]: it["samples_here"] for it in lines})
    points = max(
        abs(ours[line] / max(ours.total(), 1) - theirs[line] / theirs.total()) * 100
        for line in ours + theirs
    )
    named = "named" if is_named else "not named"
    bench.report(
        f"{name}: {kernel['name']}, line {number}",
        f"rank {rank}, {named}, {points:.1f} points from ncu, {ours.total():,} samples",
        rank in (1, 2) and is_named and points <= MOST_POINTS,
    )


def check(bench: Bench, source: Path, program: list[str], modes: list[str]) -> None:
    theirs = ncu_shares(bench, source, [*program, "eager"])
    for mode in modes:
        name = f"{source.stem}-{mode}"
        flags = ["--rerun"] if mode == "rerun" else []
        bench.run(name, bench.profile(name, [*program, mode], *flags))
        for kernel in bench.kernels(name):
            if kernel["name"] in PLANTED:
                check_kernel(bench, name, kernel, theirs[kernel["name"]])


def built(bench: Bench) -> list[str]:
    return [bench.built(CUDA, "-lineinfo")]


def cuda(bench: Bench) -> None:
    check(bench, CUDA, built(bench), ["eager", "graph"])


def rerun(bench: Bench) -> None:
    check(bench, CUDA, built(bench), ["rerun"])
    kernels = {kernel["name"]: kernel for kernel in bench.kernels("faults-rerun")}
    # A warp's load touches 32 sectors for 4, and takes 32 rounds of shared memory for 1.
    for name, field, for_each_call in [
        ("coalescing_fault", "excess_sectors", (1 << 25) // 32 * 28),
        ("banks_fault", "bank_conflicts", 8192 * 8192 // 32 * 31),
    ]:
        kernel = kernels[name]
        lines = [it for it in kernel["lines"] if PLANTED[name][0] in it["text"]]
        ratio = sum(it[field] or 0 for it in lines) / (for_each_call * kernel["calls"])
        bench.report(f"{name}: `{field}`", f"{ratio:.3f} of the source's", ratio == 1)


def triton(bench: Bench) -> None:
    check(bench, TRITON, [sys.executable, str(TRITON)], ["eager", "graph", "rerun"])


def crowd(bench: Bench) -> None:
    start = time.time()
    program = [bench.built(HERE / "crowd.cu")]
    bench.run("crowd", bench.profile("crowd", program, "--pc-sampling"))
    samples = bench.kernels("crowd")[0]["samples"]
    figure = f"{time.time() - start:.0f} s, {samples or 0:,} samples"
    bench.report("five threads: ends normally", figure, bool(samples))


if __name__ == "__main__":
    sys.exit(main([cuda, rerun, triton, crowd], __doc__))
