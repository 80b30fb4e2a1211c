"""Measure `gable profile` on the CPU: its ceilings beside likwid-bench, its verdicts on kernels of
known character, and its counting pass on LULESH beside the program alone and beside callgrind.

Needs a C compiler, likwid and valgrind, and an idle machine with AVX2. Exits 1 on a miss.
"""

import argparse
import csv
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

KERNELS = Path(__file__).parent.parent / "crates/gable/tests/cpu_programs/kernels.c"
BUILDS = {
    "scalar": "-O2 -fno-tree-vectorize",
    "vector": "-O3 -march=native",
    "scalar, OpenMP": "-O2 -fno-tree-vectorize -fopenmp",
    "vector, OpenMP": "-O3 -march=native -fopenmp",
}
USES = ["compute_use", "dram_use", "l3_use", "l2_use", "l1_use"]
NOISE_PERCENT = 110

misses: list[str] = []


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, capture_output=True, check=True, text=True).stdout


def seconds_of(*command: str | Path) -> float:
    start = time.perf_counter()
    output_of(*command)
    return time.perf_counter() - start


def check(title: str, figure: str, is_met: bool) -> None:
    print(f"{title}: {figure}{'' if is_met else '  MISSED'}", flush=True)
    if not is_met:
        misses.append(title)


def likwid(test: str, kilobytes: int, threads: int) -> float:
    """The best of three runs of about a fifth of a second, in G(FL)OP/s or GB/s."""
    iterations = max(2, 4_000_000 * threads // kilobytes)
    rate = "MFlops/s" if test.startswith("peakflops") else "MByte/s"
    command = ["likwid-bench", "-t", test, "-i", str(iterations)]
    runs = [output_of(*command, "-W", f"N:{kilobytes}kB:{threads}") for _ in range(3)]
    return max(float(re.findall(rf"{rate}:\s*(\S+)", run)[0]) for run in runs) / 1000


def ceilings(gable: str, scratch: Path) -> None:
    bench = [gable, "profile", "--device", "cpu", "--bench-only", "-p", str(scratch)]
    seconds = seconds_of(*bench)
    check("All ceilings", f"{seconds:.1f} s", seconds < 5)
    with (scratch / "roofline.csv").open() as file:
        ours = next(csv.DictReader(file))
    wide = "avx512" if "avx512f" in Path("/proc/cpuinfo").read_text() else "avx"
    l2_kilobytes = int(output_of("getconf", "LEVEL2_CACHE_SIZE")) // 1000
    peers = [
        ("FP64Flops", f"peakflops_{wide}_fma", 12),
        ("FP32Flops", f"peakflops_sp_{wide}_fma", 12),
        ("ScalarFP64Flops", "peakflops", 12),
        ("ScalarFP32Flops", "peakflops_sp", 12),
        ("L1ReadBw", f"load_{wide}", 12),
        ("L1Bw", f"stream_{wide}_fma", 12),
        ("L2ReadBw", f"load_{wide}", l2_kilobytes // 4),
        ("L3ReadBw", f"load_{wide}", l2_kilobytes * 4),
        ("HBMReadBw", f"load_{wide}", 500_000),
        ("HBMBw", f"stream_mem_{wide}_fma", 500_000),
    ]
    for prefix, threads in [("Core", 1), ("", len(os.sched_getaffinity(0)))]:
        for name, test, kilobytes in peers:
            own = float(ours[prefix + name])
            peer = likwid(test, kilobytes * threads, threads)
            figure = f"{own:.1f}, {own / peer:.2f} of {test}'s {peer:.1f}"
            check(prefix + name, figure, own >= 0.9 * peer)


def profile(gable: str, workload: Path, *words: str | Path) -> dict[str, Any]:
    output_of(gable, "profile", "--device=cpu", "--overwrite", "-p", workload, *words)
    report = json.loads(output_of(gable, "analyze", "--format", "json", workload))
    return {kernel["name"]: kernel for kernel in report["kernels"]}


def verdicts(gable: str, scratch: Path) -> None:
    program = scratch / "kernels"
    for build, flags in BUILDS.items():
        output_of("cc", "-g", *flags.split(), KERNELS, "-o", program)
        # The triad's three arrays are 480 MB.
        arguments = ["marked", "20000000", "768", "5"]
        words: list[str | Path] = ["--rerun", "--", program, *arguments]
        kernels = profile(gable, scratch / "verdicts", *words)
        for name, expected in [("triad", "memory"), ("product", "compute")]:
            verdict = kernels[name]["verdict"]
            figure = f"{verdict['limiter']}: {verdict['cause']['title']}"
            check(f"{name}, {build}", figure, verdict["limiter"] == expected)
        highest = max(
            kernel["quantities"][use] or 0
            for kernel in kernels.values()
            for use in USES
        )
        check(f"Nearest a roof, {build}", f"{highest:.0f}%", highest <= NOISE_PERCENT)


def counting_cost(gable: str, scratch: Path, lulesh: str) -> None:
    command = [lulesh, "-q", "-s", "30", "-i", "100"]
    ratios: list[list[float]] = []
    for _ in range(3):
        alone = seconds_of(*command)
        profile(gable, scratch / "lulesh", "--rerun", "--no-roof", "--", *command)
        passes = json.loads((scratch / "lulesh/gable.json").read_text())["passes"]
        ratios.append([passes[at]["seconds"] / alone for at in (0, -2, -1)])
    times, counts, traffic = map(statistics.median, zip(*ratios, strict=True))
    figure = f"times {times:.2f}, counts {counts:.2f}, traffic {traffic:.2f}"
    check(f"Passes of {Path(lulesh).name}, over {alone:.1f} s", figure, counts <= 1.5)


def instructions(gable: str, scratch: Path, lulesh: str) -> None:
    """A kernel is a function alone or with all that it calls; the nearer is taken."""
    command = [lulesh, "-q", "-s", "12", "-i", "400"]
    flags = ["--rerun", "--no-roof", "-b", "flops", "--cpu-kernels", "functions"]
    ours = profile(gable, scratch / "lulesh", *flags, "--", *command)
    counts = scratch / "callgrind"
    output_of(
        "valgrind", "--tool=callgrind", f"--callgrind-out-file={counts}", *command
    )
    listings = [
        output_of(
            "callgrind_annotate", "--threshold=100", "--auto=no", kind, counts
        ).replace("\n", " \n")
        for kind in ["--inclusive=no", "--inclusive=yes"]
    ]
    for name, kernel in ours.items():
        if not kernel["flops"]:
            continue
        own = kernel["calls"] * kernel["quantities"]["instructions"]
        line = rf"^\s*([\d,]+) .*:{re.escape(name.split('(')[0])}[( ]"
        alone, whole = (
            [int(n.replace(",", "")) for n in re.findall(line, text, re.MULTILINE)]
            for text in listings
        )
        # Callgrind lists what was inlined from each file apart.
        peers = [sum(alone), max(whole)]
        peer = min(peers, key=lambda peer: abs(peer - own))
        figure = f"{own:,.0f}, {100 * (own / peer - 1):+.3f}% of callgrind's"
        check(name.split("(")[0], figure, abs(own / peer - 1) <= 0.001)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gable")
    parser.add_argument(
        "lulesh", nargs="*", help="builds of LULESH, a serial one first"
    )
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        gable, scratch = arguments.gable, Path(directory)
        ceilings(gable, scratch)
        verdicts(gable, scratch)
        for lulesh in arguments.lulesh:
            counting_cost(gable, scratch, lulesh)
        for lulesh in arguments.lulesh[:1]:
            instructions(gable, scratch, lulesh)
    sys.exit(bool(misses))


if __name__ == "__main__":
    main()
