"""Checks `gable trace` on an NVIDIA GPU, and times it beside Nsight Systems and torch.profiler.

Usage: on_gpu.py GABLE NSYS [CHECK...]. It needs nvcc, and PyTorch in this interpreter.
"""

import csv
import json
import os
import re
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
GABLE, NSYS = (os.path.abspath(path) for path in sys.argv[1:3])
TORCH = [sys.executable, str(HERE / "torch_programs.py")]
failures: list[str] = []


def expect(what: str, found: object, wanted: object) -> None:
    print("ok  " if found == wanted else "FAIL", what + ":", found, flush=True)
    if found != wanted:
        failures.append(f"{what}: wanted {wanted}")


def run(*words: str, status: int = 0) -> str:
    done = subprocess.run(
        words, check=False, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    if done.returncode != status:
        expect(
            f"status of {words}, which printed {done.stdout}", done.returncode, status
        )
    return done.stdout


def number(label: str, output: str) -> float:
    return float(re.findall(label + r": ([\d.]+)", output)[0])


class Trace:
    """A run of `gable trace`."""

    def __init__(self, flags: str, *command: str, status: int = 0) -> None:
        self.directory = Path(tempfile.mkdtemp(dir="."))
        flags += f" -d {self.directory}" + ("" if "--raw" in flags else " -o out")
        self.output = run(GABLE, "trace", *flags.split(), "--", *command, status=status)
        self.warnings = re.findall("warning: (.*)", self.output)

    def rows(self, sql: str) -> list[Any]:
        """The rows of every process, the program's own first."""
        files = sorted(self.directory.glob("*.db"), key=lambda file: len(file.name))
        return [row for file in files for row in sqlite3.connect(file).execute(sql)]

    def count(self, table: str) -> int:
        return sum(row[0] for row in self.rows(f"SELECT count(*) FROM {table}"))


def expect_attribution(what: str, nodes: list[tuple[int, int, str]]) -> None:
    names = ["add_one", "twice", "add_one", "add_one", "copy", "twice"]
    wanted = {(exe, node, names[node]): 49 + exe for exe in (1, 2) for node in range(6)}
    wanted[0, 0, "copy"] = 1
    found = dict(Counter(nodes))
    expect(f"{what}: every node has its ordinal", found == wanted or found, True)


def graphs() -> None:
    trace = Trace(
        "-f json -T --hip-trace --kernel-trace --memory-copy-trace", "./graphs"
    )
    [process] = json.loads((trace.directory / "out_results.json").read_text())[
        "rocprofiler-sdk-tool"
    ]
    records, symbols = process["buffer_records"], process["kernel_symbols"]
    nodes = [
        (r["graph_exec_id"], r["graph_node_id"], "copy") for r in records["memory_copy"]
    ]
    for r in records["kernel_dispatch"]:
        name = symbols[r["dispatch_info"]["kernel_id"]]["truncated_kernel_name"]
        nodes.append((r["graph_exec_id"], r["graph_node_id"], name))
    expect_attribution("JSON", nodes)
    launches = Counter(
        (r["graph_exec_id"]["handle"], r["kernel_dispatch_count"])
        for r in records["graph_launch"]
    )
    expect("JSON: launches", dict(launches), {(1, 5): 50, (2, 5): 51})
    expect("warnings", trace.warnings, [])

    trace = Trace("--hip-graph-trace", "./graphs")
    sql = "SELECT graph_exec_id, kernel_dispatch_count, count(*) FROM rocpd_graph_launch GROUP BY 1, 2"
    expect(
        "rocpd with --hip-graph-trace alone", trace.rows(sql), [(1, 5, 50), (2, 5, 51)]
    )

    trace = Trace("-T", "./graphs")
    run(GABLE, "convert", str(trace.directory), "-f", "csv", "-d", "converted")
    tables = {
        file.name: list(csv.DictReader(file.open()))
        for file in Path("converted").iterdir()
    }
    work = tables["out_kernel_trace.csv"] + tables["out_memory_copy_trace.csv"]
    expect_attribution(
        "converted CSV",
        [
            (
                int(r["Graph_Exec_Id"]),
                int(r["Graph_Node_Id"]),
                r.get("Kernel_Name", "copy"),
            )
            for r in work
        ],
    )
    expect("converted CSV: launches", len(tables["out_graph_launch_trace.csv"]), 101)


def counts() -> None:
    trace = Trace("", "./launches", "large-graph")
    expect(
        "2,000 kernels 200 times",
        (trace.count("kernels"), trace.warnings),
        (400_000, []),
    )
    sql = "SELECT graph_exec_id, graph_node_id, count(*) FROM kernels GROUP BY 1, 2"
    trace = Trace("", "./launches", "child-graph")
    expect("child graph", trace.rows(sql), [(3, node, 5) for node in range(4)])

    trace = Trace("", "./launches", "memory")
    sql = "SELECT size, stream_id FROM rocpd_memory_copy ORDER BY start"
    expect(
        "fill and copies", trace.rows(sql), [(4096, 0), (1000, 0), (500, 0), (250, 0)]
    )
    sql = "SELECT type, size FROM rocpd_memory_allocate ORDER BY start"
    expect("allocations", trace.rows(sql), [("ALLOC", 4096), ("FREE", 4096)])

    trace = Trace("--kernel-rename -f rocpd csv", "./launches", "threads")
    with (trace.directory / "out_kernel_trace.csv").open() as file:
        runs = Counter(
            (row["Kernel_Name"], row["Thread_Id"]) for row in csv.DictReader(file)
        )
    named = sorted((name, count) for (name, _), count in runs.items())
    expect("threads, renamed", named, [(name, 1000) for name in "abcd"])
    early = (
        "kernels k JOIN regions r USING (stack_id) WHERE r.name = 'cudaLaunchKernel'"
    )
    expect("kernels with a call", trace.count(early), 4000)
    expect(
        "kernels before their call", trace.count(early + " AND k.start < r.start"), 0
    )

    trace = Trace("--selected-regions", "./launches", "selected")
    found = (trace.count("kernels"), trace.count("graph_launches"), trace.warnings)
    expect("selected regions", found, (36, 3, []))
    trace = Trace("--collection-period 2:1:1", "./launches", "steady")
    kernels = trace.count("kernels")
    expect(
        f"{kernels} kernels in a period of 1 s",
        (90 <= kernels <= 101, trace.warnings),
        (True, []),
    )

    trace = Trace("", "./launches", "killed", status=137)
    expect("kernels before SIGKILL", trace.count("kernels"), 1000)
    trace = Trace("", "./launches", "abrupt-exit")
    expect("kernels before _exit", (trace.count("kernels"), trace.warnings), (1000, []))


def pytorch() -> None:
    trace = Trace("", *TORCH, "with-worker")
    sql = "SELECT count(*), min(kernel_dispatch_count) FROM graph_launches"
    expect(
        "PyTorch: launches of program and worker", trace.rows(sql), [(20, 7), (30, 7)]
    )
    expect(
        "PyTorch: their kernels", trace.count("kernels WHERE graph_exec_id > 0"), 350
    )
    expect("PyTorch: ranges", trace.count("regions WHERE extdata LIKE '%replay%'"), 2)
    trivial = "regions WHERE name = 'cudaGetDevice'"
    expect("PyTorch: trivial calls", trace.count(trivial), 0)
    expect("PyTorch: warnings", trace.warnings, [])
    trace = Trace("", *TORCH, "second-client", "small.json")
    expect(
        "torch.profiler is noticed",
        "another profiler" in trace.output or trace.output,
        True,
    )


def launch_cost() -> None:
    timed = ["./launches", "timed"]
    nsys = [
        NSYS,
        "profile",
        "--trace=cuda",
        "--sample=none",
        "--cpuctxsw=none",
        "-f",
        "true",
    ]
    times: dict[str, list[float]] = {
        name: [] for name in ("alone", "gable", "gable -s", "nsys")
    }
    for _ in range(5):
        # The copy of nsys in Nsight Compute records, and then fails to make a report.
        peer = subprocess.run(
            [*nsys, "-o", "peer", *timed], check=False, capture_output=True, text=True
        )
        outputs = [
            run(*timed),
            *(Trace(flags, *timed).output for flags in ("--raw", "--raw -s")),
            peer.stdout,
        ]
        for samples, output in zip(times.values(), outputs, strict=True):
            samples.append(number("ns per launch", output))
    for name, samples in times.items():
        print(f"ns per launch, {name}:", *(f"{ns:.0f}" for ns in sorted(samples)))
    ratio = statistics.median(times["gable"]) / statistics.median(times["nsys"])
    expect(
        f"a launch costs {ratio:.3f} of what it does under nsys", ratio <= 1.05, True
    )


def export_time() -> None:
    peer = number("seconds to stop and export", run(*TORCH, "profiled", "peer.json"))
    trace = Trace(
        "-f pftrace",
        "sh",
        "-c",
        '"$@"; date "+exited: %s.%N"',
        "sh",
        *TORCH,
        "operations",
    )
    done = time.time()
    ours, with_exit = (
        done - number(label, trace.output) for label in ("exited", "work ended")
    )
    sizes = [
        os.path.getsize(file) / 1e6
        for file in (Path("peer.json"), *trace.directory.iterdir())
    ]
    print(f"torch.profiler: {peer:.2f} s and {sizes[0]:.1f} MB")
    print(
        f"gable: {ours:.2f} s from exit, {with_exit:.2f} s from the last operation, {sizes[1]:.1f} MB"
    )
    expect(f"{peer / ours:.1f} times faster from exit to file", peer / ours >= 5, True)


def main() -> None:
    checks = [graphs, counts, pytorch, launch_cost, export_time]
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        nvcc = ["nvcc", "-O2", "-arch=native", "-Xcompiler=-Wall,-Wextra,-Werror"]
        builds = [
            subprocess.Popen([*nvcc, HERE / f"{name}.cu", "-o", name])
            for name in ("graphs", "launches")
        ]
        expect("nvcc", [build.wait() for build in builds], [0, 0])
        for check in checks:
            if check.__name__ in sys.argv[3:] or not sys.argv[3:]:
                try:
                    check()
                except (OSError, LookupError, ValueError, sqlite3.Error) as error:
                    expect(check.__name__, error, None)
    sys.exit("\n".join(failures) or None)


if __name__ == "__main__":
    main()
