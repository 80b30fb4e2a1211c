"""Time the reading and writing of traces of a million events.

The peer is the `sqlite3` shell importing the same CSV files into plain tables, which is less than
a conversion to rocpd has to do. Needs GNU time and sqlite3. Exits 1 on a miss.
"""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

EVENTS = 1_000_000
ROCPD_SECONDS, ROCPD_MEGABYTES = 3.0, 300.0
CALL_HEADER = "Domain,Function,Process_Id,Thread_Id,Correlation_Id,Start_Timestamp,End_Timestamp\n"
KERNEL_HEADER = (
    "Kind,Agent_Id,Stream_Id,Thread_Id,Dispatch_Id,Kernel_Name,Correlation_Id,"
    "Start_Timestamp,End_Timestamp,Workgroup_Size_X,Grid_Size_X\n"
)


def write_ranges(directory: Path) -> None:
    """Steps of nine ranges inside a tenth, each written when it ends."""
    with (directory / "7_marker_api_trace.csv").open("w") as file:
        file.write(CALL_HEADER)
        for index in range(EVENTS):
            step, part = divmod(index, 10)
            start = 10**15 + step * 1000 + (part * 100 + 10 if part < 9 else 0)
            name, end = (
                (f"part {part}", start + 60) if part < 9 else ("step", start + 990)
            )
            file.write(
                f'"MARKER_CORE_RANGE_API","{name}",7,7,{index + 1},{start},{end}\n'
            )


def write_launches(directory: Path, streams: int = 8) -> None:
    """Calls on four threads, and their kernels on several streams."""
    chance, now, free_at = random.Random(1), 10**15, [0] * streams
    with (
        (directory / "7_hip_api_trace.csv").open("w") as calls,
        (directory / "7_kernel_trace.csv").open("w") as kernels,
    ):
        calls.write(CALL_HEADER)
        kernels.write(KERNEL_HEADER)
        for index in range(1, EVENTS // 2 + 1):
            now += chance.randrange(4000, 6000) if index % 20_000 else 30_000_000
            thread, stream, kind = (
                7 + index % 4,
                chance.randrange(streams),
                chance.randrange(200),
            )
            call = f'"hipLaunchKernel",7,{thread},{index},{now},{now + chance.randrange(2000, 3900)}'
            calls.write(f'"HIP_RUNTIME_API_EXT",{call}\n')
            start = max(now + 5000, free_at[stream] + 1000)
            free_at[stream] = start + 1000 + kind * 100 + chance.randrange(500)
            name = f"void library::kernel_{kind}<float, 4>(float const*, float*, int)"
            row = f'{stream},{thread},{index},"{name}",{index},{start},{free_at[stream]},256,65536'
            kernels.write(f'"KERNEL_DISPATCH","Agent 1",{row}\n')


def measure(command: list[str], runs: int) -> tuple[float, float]:
    """The least wall seconds and the most resident megabytes."""
    results = []
    for _ in range(runs):
        start = time.perf_counter()
        run = subprocess.run(
            ["time", "--format=%M", *command], capture_output=True, check=True
        )
        results.append(
            (time.perf_counter() - start, int(run.stderr.split()[-1]) / 1024)
        )
    return min(seconds for seconds, _ in results), max(
        megabytes for _, megabytes in results
    )


def run_case(gable: str, trace: Path, output: Path, runs: int) -> bool:
    """Prints the figures of one trace, and says whether they meet their limits."""
    imports = [f".import --csv {path} {path.stem}" for path in sorted(trace.iterdir())]
    peer, _ = measure(["sqlite3", "", *imports], runs)
    print(f"\n{trace.name}: sqlite3 imports the CSV in {peer:.2f} s")
    convert = [gable, "convert", "-d", str(output), "--overwrite"]
    database, page = output / "out_results.db", output / "page.html"
    report = [gable, "report"]
    jobs = {
        "CSV to rocpd": [*convert, str(trace), "-f", "rocpd"],
        "CSV to Perfetto": [*convert, str(trace), "-f", "pftrace"],
        "CSV to JSON": [*convert, str(trace), "-f", "json"],
        "report on CSV": [*report, str(trace)],
        "report on rocpd": [*report, str(database)],
        "report on JSON": [*report, str(output / "out_results.json")],
        "report --html": [*report, str(trace), "--html", str(page), "--overwrite"],
    }
    figures = {title: measure(command, runs) for title, command in jobs.items()}
    for title, (seconds, megabytes) in figures.items():
        print(
            f"  {title:16} {seconds:5.2f} s {seconds / peer:5.2f}x {megabytes:5.0f} MB"
        )
    for path in (database, output / "out_results.pftrace", page):
        print(f"  {path.name:20} {path.stat().st_size / 1e6:5.0f} MB on disk")
    seconds, megabytes = figures["CSV to rocpd"]
    return megabytes < ROCPD_MEGABYTES and seconds < ROCPD_SECONDS


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gable", help="a release build")
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    met = True
    for name, write in (("ranges", write_ranges), ("launches", write_launches)):
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            trace = Path(scratch) / name
            trace.mkdir()
            write(trace)
            met &= run_case(
                arguments.gable, trace, Path(scratch) / "output", arguments.runs
            )
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
