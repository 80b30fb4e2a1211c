"""Runs every reading verb on a recording, and on one that is ten times as large in one dimension.

It prints Markdown, and exits with 1 if time or memory grows more than 15 times. Needs GNU time.
"""

import argparse
import csv
import json
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from trace_files import CALL_HEADER, KERNEL_HEADER, measure

FACTOR = 10
MOST_GROWTH = 15
EXAMPLE = Path(__file__).parent.parent / "examples/h100"
BY_NAME = "SELECT name, count(*), sum(duration) FROM launches GROUP BY name"


@dataclass
class Size:
    """All but the processes are those of one process."""

    processes: int = 1
    threads: int = 1
    streams: int = 1
    kernels: int = 1
    names: int = 1

    @property
    def launches(self) -> int:
        return max(self.threads, self.streams, self.kernels, self.names)


def kernel_name(index: int) -> str:
    return f"void library::kernel_{index}<float, 4>(float const*, float*, int)"


def write_trace(directory: Path, size: Size) -> None:
    for pid in range(1_000_000, 1_000_000 + size.processes):
        with (
            (directory / f"{pid}_hip_api_trace.csv").open("w") as calls,
            (directory / f"{pid}_marker_api_trace.csv").open("w") as ranges,
            (directory / f"{pid}_kernel_trace.csv").open("w") as kernels,
        ):
            calls.write(CALL_HEADER)
            ranges.write(CALL_HEADER)
            kernels.write(KERNEL_HEADER)
            for index in range(size.launches):
                now = 10**15 + index * 20_000
                thread = pid + index % size.threads
                kind = index % size.names
                call = 2 * index + 2
                step = f"{pid},{thread},{call - 1},{now},{now + 4000}"
                ranges.write(f'MARKER_CORE_RANGE_API,"step {kind}",{step}\n')
                launch = f"{pid},{thread},{call},{now + 1000},{now + 3000}"
                calls.write(f"HIP_RUNTIME_API_EXT,hipLaunchKernel,{launch}\n")
                place = f"Agent 1,{index % size.streams},{thread},{index + 1}"
                times = f"{call},{now + 5000},{now + 15_000 + kind % 1000}"
                kernels.write(
                    f'KERNEL_DISPATCH,{place},"{kernel_name(kind)}",{times},256,65536\n'
                )


def write_profile(directory: Path, size: Size) -> None:
    with (EXAMPLE / "pmc_perf.csv").open() as file:
        rows = list(csv.DictReader(file))
    manifest = json.loads((EXAMPLE / "gable.json").read_text())
    for rank in range(size.processes):
        place = directory / str(rank) if size.processes > 1 else directory
        shutil.copytree(EXAMPLE, place, dirs_exist_ok=True)
        if size.processes > 1:
            job = {"job": {"rank": rank, "size": size.processes}}
            (place / "gable.json").write_text(json.dumps(manifest | job))
        with (place / "pmc_perf.csv").open("w") as file:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            for index in range(size.launches):
                kind = index % size.names
                own = {
                    "Dispatch_ID": index,
                    "Kernel_Name": kernel_name(kind),
                    "Start_Timestamp": index * 600_000,
                    "End_Timestamp": index * 600_000 + 550_000,
                }
                writer.writerow({**rows[kind % len(rows)], **own})


def write_database(directory: Path, size: Size) -> None:
    """The trace, which `prepare` then converts to one rocpd file."""
    write_trace(directory, size)


Writer = Callable[[Path, Size], None]

CASES: list[tuple[Writer, str, int]] = [
    (write_trace, "processes", 100),
    (write_trace, "threads", 2000),
    (write_trace, "streams", 2000),
    (write_trace, "kernels", 10_000),
    (write_trace, "names", 2000),
    (write_database, "processes", 100),
    (write_profile, "processes", 20),
    (write_profile, "kernels", 2000),
    (write_profile, "names", 500),
]


def commands(recording: Path, out: Path, has_counters: bool) -> dict[str, list[str]]:
    path = str(recording)
    page = ["--html", str(out / "page.html"), "--overwrite"]
    verbs = {
        "analyze": ["analyze", path],
        "analyze to JSON": ["analyze", path, "--format", "json"],
        "report": ["report", path],
        "report to JSON": ["report", path, "--format", "json"],
        "report to HTML": ["report", path, *page],
        "compare": ["compare", path, path],
        "query": ["query", path, BY_NAME],
    }
    for name in ["rocpd", "pftrace", "json", "csv", "parquet"]:
        flags = ["-f", name, "-d", str(out / name), "--overwrite"]
        verbs[f"convert to {name}"] = ["convert", path, *flags]
    if has_counters:
        database = ["--output-format", "db", "--output-name", str(out / "analysis")]
        verbs["analyze to HTML"] = ["analyze", path, *page]
        verbs["analyze to a database"] = ["analyze", path, *database, "--overwrite"]
    return verbs


def prepare(gable: str, write: Writer, size: Size, place: Path) -> dict[str, list[str]]:
    recording = place / "recording"
    recording.mkdir(parents=True)
    write(recording, size)
    if write is write_database:
        trace = recording
        recording = place / "database"
        measure([gable, "convert", str(trace), "-f", "rocpd", "-d", str(recording)], 1)
    return commands(recording, place, write is write_profile)


def run(
    gable: str, write: Writer, sizes: list[Size], runs: int
) -> Iterator[tuple[str, list[tuple[float, float]]]]:
    """Each verb's best time, with its memory, at each size."""
    with tempfile.TemporaryDirectory() as scratch:
        verbs = [
            prepare(gable, write, size, Path(scratch, str(place)))
            for place, size in enumerate(sizes)
        ]
        for verb in verbs[0]:
            # The sizes take turns, so that a busy spell slows both.
            rounds = [
                [measure([gable, *words[verb]], 1) for words in verbs]
                for _ in range(runs)
            ]
            yield verb, [min(results) for results in zip(*rounds)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gable")
    parser.add_argument("--only", default="", help="a part of the cases' names")
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    print("| Recording | Verb | At 10× | Time | Memory |\n|---|---|--:|--:|--:|")
    worst = 0.0
    for write, dimension, count in CASES:
        case = f"{write.__name__.removeprefix('write_')} of {count:,} {dimension}"
        if arguments.only not in case:
            continue
        sizes = [replace(Size(), **{dimension: count * n}) for n in [1, FACTOR]]
        for verb, (small, large) in run(arguments.gable, write, sizes, arguments.runs):
            seconds, megabytes = large
            time = seconds / small[0]
            memory = megabytes / small[1]
            worst = max(worst, time, memory)
            figures = (
                f"{seconds:.2f} s, {megabytes:.0f} MB | {time:.1f}× | {memory:.1f}×"
            )
            print(f"| {case} | {verb} | {figures} |", flush=True)
    return int(worst > MOST_GROWTH)


if __name__ == "__main__":
    sys.exit(main())
