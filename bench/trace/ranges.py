"""Times a million ROCTx ranges, and their way to rocpd. Usage: ranges.py GABLE"""

import os
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

RUNS = 5
LABELS = (
    "ns per range",
    "ns per two clock_gettime",
    "seconds from exit to rocpd",
    "peak MB",
    "file MB",
)


def measure(gable: str, directory: Path) -> list[float]:
    command = [gable, "trace", "-d", str(directory), "-o", "out", "--", "./ranges"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as launcher:
        assert launcher.stdout
        range_ns, clock_ns, exit_time = map(float, launcher.stdout.read().split())
        usage = os.wait4(launcher.pid, 0)[2]
    seconds = time.monotonic() - exit_time
    database = directory / "out_results.db"
    [(count,)] = sqlite3.connect(database).execute(
        "SELECT count(*) FROM regions_and_samples"
    )
    assert count == 1_000_000, count
    return [
        range_ns,
        clock_ns,
        seconds,
        usage.ru_maxrss / 1e3,
        database.stat().st_size / 1e6,
    ]


def main() -> None:
    gable, source = (
        os.path.abspath(sys.argv[1]),
        Path(__file__).resolve().with_suffix(".c"),
    )
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        subprocess.run([gable, "shims", "."], check=True, capture_output=True)
        flags = "-O2 -Wall -Wextra -Werror -Iinclude -Llib -lrocprofiler-sdk-roctx -o ranges"
        subprocess.run(["cc", str(source), *flags.split()], check=True)
        runs = [measure(gable, Path(f"run{number}")) for number in range(RUNS)]
    for label, values in zip(LABELS, zip(*runs, strict=True), strict=True):
        print(
            f"{label}: {statistics.median(values):.2f} ({min(values):.2f} to {max(values):.2f})"
        )


if __name__ == "__main__":
    main()
