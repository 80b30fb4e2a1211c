"""Measure `gable instrument` beside `uftrace record -P .`, with every function traced.

Needs uftrace and a C compiler. The tools take turns. Each keeps its own raw recording, and each time
is that of the whole command. Exits 1 on a miss.
"""

import argparse
import json
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CALLS = 10_000_000


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, capture_output=True, check=True, text=True).stdout


def timed(command: list[str]) -> tuple[float, float]:
    """Seconds on the clock, and on all processors."""

    def processor() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    start, used = time.perf_counter(), processor()
    output_of(*command)
    return time.perf_counter() - start, processor() - used


def recorded_calls(gable: str, tool: str, directory: Path) -> int:
    if tool == "uftrace":
        rows = output_of("uftrace", "report", "-f", "call", "-d", directory)
        cells = (row.split() for row in rows.splitlines()[2:])
        return sum(int(row[0]) for row in cells if not row[1].startswith("linux:"))
    report = json.loads(output_of(gable, "report", "-f", "json", directory))
    return sum(region["calls"] for region in report["regions"])


def compare(
    gable: str, program: list[str], scratch: Path, rounds: int
) -> dict[str, tuple[float, float]]:
    """Prints a table. Gives each tool's nanoseconds for a call, and its ratio to the program."""
    copy, out = str(scratch / "copy"), scratch / "out"
    output_of(gable, "instrument", "-i0", "--overwrite", "-o", copy, "--", program[0])
    launch = [gable, "instrument", "-i0", "-d", str(out)]
    trace = [gable, "trace", "--raw", "-d", str(out)]
    uftrace = ["uftrace", "record", "-P", ".", "--no-libcall", "-d", str(out)]
    tools = {
        "at launch": [*launch, "--raw", "--", *program],
        "rewritten": [*trace, "--", copy, *program[1:]],
        "totals": [*launch, "--totals", "--", *program],
        "uftrace": [*uftrace, *program],
    }
    times: dict[str, list[tuple[float, float, float]]] = {tool: [] for tool in tools}
    calls, sizes, alone = {}, {}, []
    best: dict[str, float] = {}
    for _ in range(rounds):
        for tool, command in tools.items():
            shutil.rmtree(out, ignore_errors=True)
            (base, base_used), (whole, used) = timed(program), timed(command)
            alone.append(base)
            best[tool] = min(whole, best.get(tool, whole))
            times[tool].append((whole - base, used - base_used, whole / base))
            if tool not in calls:
                calls[tool] = recorded_calls(gable, tool, out)
                sizes[tool] = sum(file.stat().st_size for file in out.rglob("*"))
    print(
        f"\n{Path(program[0]).name} alone: {statistics.median(alone):.3f} s, "
        f"from {min(alone):.3f} to {max(alone):.3f}\n"
    )
    print(
        "| Tool | Calls | Added to a call | In CPU time | Ratio | Of best times | Output |"
    )
    print("|---|--:|--:|--:|--:|--:|--:|")
    results = {}
    for tool, rows in times.items():
        whole, used, ratio = (
            statistics.median(column) for column in zip(*rows, strict=True)
        )
        whole, used = (1e9 * seconds / calls[tool] for seconds in (whole, used))
        print(
            f"| {tool} | {calls[tool]:,} | {whole:.0f} ns | {used:.0f} ns "
            f"| {ratio:.2f}× | {best[tool] / min(alone):.2f}× | {sizes[tool] / 1e6:.1f} MB |"
        )
        results[tool] = whole, ratio
    return results


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gable", default="target/release/gable")
    parser.add_argument("--lulesh", help="a serial build of LLNL's LULESH")
    parser.add_argument("--rounds", type=int, default=15)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        scratch = Path(directory)
        output_of(
            "cc", "-O2", Path(__file__).with_name("calls.c"), "-o", scratch / "calls"
        )
        program = [str(scratch / "calls"), str(CALLS)]
        results = compare(options.gable, program, scratch, options.rounds)
        is_met = 3 * results["at launch"][0] <= results["uftrace"][0]
        if options.lulesh:
            program = [options.lulesh, "-s", "20", "-i", "100", "-q"]
            results = compare(options.gable, program, scratch, options.rounds)
            is_met &= results["at launch"][1] <= 1.15
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
