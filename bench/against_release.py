"""Run the commands of the other benchmarks with an earlier build and a new one, and compare them.

Both run at once on one core, so that a busy host slows them alike, and their CPU times are
compared. Needs GNU time, C++, Rust, ../shared and 10 GB in TMPDIR. Exits 1 on a miss.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import analyze
import ranks
import trace_files

MOST_RATIO = 1.05
# A quick command is repeated until it has had this much time.
LEAST_SECONDS = 2.0
BENCH = Path(__file__).resolve().parent

# A title, and gable's arguments. Each build runs them in an empty directory of its own.
Case = tuple[str, list[str | Path]]


def analyses(scratch: Path) -> Iterator[Case]:
    for case in analyze.CASES:
        workload, _ = analyze.generate(case, scratch)
        title = f"analyze: {case.title}, {case.dispatches:,}"
        yield title, ["analyze", "--all", workload]


def traces(old: str, scratch: Path) -> Iterator[Case]:
    for write in trace_files.write_ranges, trace_files.write_launches:
        name = write.__name__.removeprefix("write_")
        trace = scratch / name
        trace.mkdir()
        write(trace)
        for kind in "rocpd", "pftrace", "json":
            yield f"{name}: CSV to {kind}", ["convert", trace, "-d", ".", "-f", kind]
        yield f"{name}: report on CSV", ["report", trace]
        yield f"{name}: report --html", ["report", trace, "--html", "page.html"]
        for kind, extension in ("rocpd", "db"), ("json", "json"):
            convert = [
                "convert",
                str(trace),
                "-d",
                str(scratch),
                "-o",
                name,
                "-f",
                kind,
            ]
            subprocess.run([old, *convert], check=True, capture_output=True)
            file = scratch / f"{name}_results.{extension}"
            yield f"{name}: report on {kind}", ["report", file]


def jobs(old: str, scratch: Path) -> Iterator[Case]:
    job, _ = ranks.write_job(old, scratch, ranks.RANKS, ranks.EVENTS)
    yield "ranks: report", ["report", job]
    yield "ranks: to Parquet", ["convert", job, "-d", ".", "-f", "parquet"]
    yield "ranks: analyze", ["analyze", ranks.write_profiles(scratch / "profiles")]


def recordings(old: str, scratch: Path) -> Iterator[Case]:
    subprocess.run([old, "shims", scratch], check=True, capture_output=True)
    roctx = [f"-I{scratch}/include", f"-L{scratch}/lib", "-lrocprofiler-sdk-roctx"]
    for source, flags in ("trace/ranges.c", roctx), ("instrument/calls.c", []):
        program = scratch / Path(source).stem
        subprocess.run(["cc", "-O2", BENCH / source, *flags, "-o", program], check=True)
    calls: list[str | Path] = ["--", scratch / "calls", "10000000"]
    yield "trace: a million ranges", ["trace", "--", scratch / "ranges"]
    yield "instrument --raw", ["instrument", "-i0", "--raw", *calls]
    yield "instrument --totals", ["instrument", "-i0", "--totals", *calls]


def programs(scratch: Path) -> Iterator[Case]:
    split = scratch / "split"
    source = BENCH / "sample/split.cpp"
    subprocess.run(["c++", "-O2", "-g", source, "-o", split], check=True)
    for flags in [], ["--sample-method", "timer"], ["--clock", "wall"]:
        yield " ".join(["sample", *flags]), ["sample", *flags, "--", split]
    source = BENCH.parent / "examples/kernels.rs"
    rustc = ["rustc", "-O", "-g", "-Ctarget-cpu=native"]
    subprocess.run([*rustc, source, "--out-dir", scratch], check=True)
    passes = ["profile", "--device", "cpu", "--no-roof", "--rerun"]
    yield "passes on the CPU", [*passes, "--", scratch / "kernels"]


def run_together(
    builds: list[str], words: list[str | Path], scratch: Path
) -> list[tuple[float, float]]:
    """Each build's CPU seconds and peak resident megabytes."""
    started = []
    for number, build in enumerate(builds):
        directory = scratch / f"run{number}"
        shutil.rmtree(directory, ignore_errors=True)
        directory.mkdir()
        peak = scratch / f"peak{number}"
        # Passes are the default of 0.1.0, which has no flag for them.
        own = [word for word in words if number > 0 or word != "--rerun"]
        process = subprocess.Popen(
            ["time", "--format=%M", f"--output={peak}", build, *own],
            cwd=directory,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            # As many threads as on a whole machine.
            env=os.environ | {"RAYON_NUM_THREADS": str(os.cpu_count())},
        )
        started.append((process, peak))
    results = []
    for process, peak in started:
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"{process.args!r} failed")
        results.append((usage.ru_utime + usage.ru_stime, int(peak.read_text()) / 1024))
    return results


def compare(builds: list[str], case: Case, scratch: Path, rounds: int) -> bool:
    title, words = case
    runs: list[list[tuple[float, float]]] = []
    while len(runs) < rounds or sum(run[0][0] for run in runs) < LEAST_SECONDS:
        runs.append(run_together(builds, words, scratch))
    time = statistics.median(new[0] / old[0] for old, new in runs)
    old_peak, new_peak = (
        statistics.median(run[at][1] for run in runs) for at in (0, 1)
    )
    memory = new_peak / old_peak
    is_met = max(time, memory) <= MOST_RATIO
    print(
        f"| {title} | {time:.2f} | {old_peak:.1f} | {new_peak:.1f} | {memory:.2f} |"
        + ("" if is_met else " MISSED"),
        flush=True,
    )
    return is_met


def as_after_a_restart(build: Path) -> str:
    """Linux maps more of a file that it has cached in large pieces, as one that was just written."""
    with build.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    return str(build.resolve())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("old", type=Path, help="a release build of the earlier commit")
    parser.add_argument("new", type=Path, help="one of the new commit")
    parser.add_argument("--rounds", type=int, default=3)
    groups = ["analyses", "traces", "jobs", "recordings", "programs"]
    parser.add_argument("--groups", nargs="+", choices=groups, default=groups)
    options = parser.parse_args()
    builds = [as_after_a_restart(options.old), as_after_a_restart(options.new)]
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    print("| Case | CPU time | Old MB | New MB | Memory |\n|---|--:|--:|--:|--:|")
    is_met = True
    for group in options.groups:
        with tempfile.TemporaryDirectory() as temporary:
            scratch = Path(temporary)
            cases = {
                "analyses": analyses(scratch),
                "traces": traces(builds[0], scratch),
                "jobs": jobs(builds[0], scratch),
                "recordings": recordings(builds[0], scratch),
                "programs": programs(scratch),
            }
            for case in cases[group]:
                is_met &= compare(builds, case, scratch, options.rounds)
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
