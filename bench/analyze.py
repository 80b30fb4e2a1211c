"""Time `gable analyze --all` beside `polars.read_csv`, which only reads the same file.

Needs polars, GNU time, and ../shared for the generator and its templates. Exits 1 on a miss.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

SHARED = Path(__file__).resolve().parents[2] / "shared"

# Runs in its own process, and leaves starting Python and importing polars out of its time.
POLARS = """
import sys, time, polars
start = time.perf_counter()
frame = polars.read_csv(sys.argv[1])
print(time.perf_counter() - start)
"""


@dataclass(frozen=True)
class Case:
    title: str
    template: str
    dispatches: int
    packed: bool = False


SMALL = Case("wide", "dense-gfx942", 3)
MEDIUM = Case("wide", "dense-gfx942", 10_000)
LARGE = Case("wide", "dense-gfx942", 100_000)
CASES = [
    SMALL,
    MEDIUM,
    LARGE,
    Case("wide, 4 passes", "dense-gfx90a-passes", 20_000),
    Case("long", "old33-vcopy-mi300x-rocpd", 2_000),
    Case("long, 12 passes", "vcopy-mi100", 4_000),
    Case("long, 12 passes, gzip", "vcopy-mi100", 4_000, packed=True),
]


def generate(case: Case, scratch: Path) -> tuple[Path, float]:
    """The case's workload, and the megabytes of text in it."""
    directory = scratch / f"{case.template}-{case.dispatches}"
    if not directory.exists():
        template = SHARED / "corpus/workloads" / case.template
        generator = [sys.executable, str(SHARED / "tools/make_workload.py")]
        arguments = [str(template), str(directory), f"--dispatches={case.dispatches}"]
        subprocess.run(generator + arguments, check=True)
    megabytes = sum(path.stat().st_size for path in directory.glob("*.csv")) / 1e6
    if not case.packed:
        return directory, megabytes
    packed = directory.with_name(f"{directory.name}-gzip")
    if not packed.exists():
        subprocess.run(["cp", "-r", directory, packed], check=True)
        subprocess.run(["gzip", *packed.glob("results_*.csv")], check=True)
    return packed, megabytes


def run_gable(gable: str, workload: Path) -> tuple[float, float]:
    """Wall seconds and peak resident megabytes."""
    command = ["time", "--format=%M", gable, "analyze", "--all", str(workload)]
    start = time.perf_counter()
    run = subprocess.run(command, capture_output=True, check=True)
    return time.perf_counter() - start, int(run.stderr.split()[-1]) * 1024 / 1e6


def run_polars(workload: Path) -> float:
    command = [sys.executable, "-c", POLARS, str(workload / "pmc_perf.csv")]
    return float(subprocess.run(command, capture_output=True, check=True).stdout)


def measure(gable: str, scratch: Path, rounds: int) -> bool:
    workloads = {case: generate(case, scratch) for case in CASES}
    runs: dict[Case, list[tuple[float, float]]] = {case: [] for case in CASES}
    peer_runs = []
    # Cases take turns, so that a busy spell slows all alike. The first round warms the cache.
    for _ in range(rounds + 1):
        peer_runs.append(run_polars(workloads[MEDIUM][0]))
        for case in CASES:
            runs[case].append(run_gable(gable, workloads[case][0]))
    peer = statistics.median(peer_runs[1:])
    seconds = {
        case: statistics.median(wall for wall, _ in runs[case][1:]) for case in CASES
    }
    memory = {case: max(peak for _, peak in runs[case]) for case in CASES}

    print(
        "| Files | Dispatches | MB | Seconds | MB/s | Peak MB |\n|---|--:|--:|--:|--:|--:|"
    )
    for case in CASES:
        size, wall = workloads[case][1], seconds[case]
        print(
            f"| {case.title} | {case.dispatches:,} | {size:,.1f} | {wall:.3f} "
            f"| {size / wall:,.0f} | {memory[case]:.0f} |"
        )
    print(f"\npolars.read_csv, wide, 10,000 dispatches: {peer:.3f} s\n")
    targets = [
        ("10,000 dispatches, over polars' time", seconds[MEDIUM] / peer, 0.5),
        ("3 dispatches, ms", seconds[SMALL] * 1000, 50),
        (
            "100,000 dispatches, over the time of 10,000",
            seconds[LARGE] / seconds[MEDIUM],
            11,
        ),
        ("100,000 dispatches, peak MB", memory[LARGE], 300),
    ]
    for title, value, most in targets:
        print(
            f"{title}: {value:.2f} (at most {most}){'' if value <= most else '  MISSED'}"
        )
    return all(value <= most for _, value, most in targets)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gable", help="a release build")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument(
        "--scratch", type=Path, help="keeps the inputs (4 GB) for the next run"
    )
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        return (
            0
            if measure(args.gable, args.scratch or Path(temporary), args.rounds)
            else 1
        )


if __name__ == "__main__":
    sys.exit(main())
