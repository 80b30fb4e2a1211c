"""Time `gable report` and the conversion to Parquet on a job of 1,024 generated ranks.

Each rank is a rocpd file of kernels, their launches, regions and MPI calls, and one is slower. The
peer is the `sqlite3` shell, which only sums the kernels and regions of each file in turn. DuckDB,
and with --spark Spark, must give the report's totals from the Parquet files. Needs GNU time,
sqlite3, the Python module duckdb and 20 GB in TMPDIR. Exits 1 on a miss.
"""

import argparse
import importlib
import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from trace_files import CALL_HEADER, KERNEL_HEADER, measure

RANKS, EVENTS = 1024, 10_000
SECONDS, MEGABYTES, GROWTH = 10.0, 500.0, 11.0
SLOW_RANK = 37
TABLES = {"kernels": "kernels", "regions": "regions", "calls": "api_calls"}

Totals = dict[str, dict[str, tuple[int, int]]]


def write_template(gable: str, directory: Path, events: int, work_ns: int) -> Path:
    """Steps of ten events: a region around four launches with their kernels, and a reduction."""
    calls, kernels = [CALL_HEADER], [KERNEL_HEADER]
    for step in range(events // 10):
        start = 10**12 + step * 100_000
        calls.append(f"kokkos,phase {step % 20},7,7,0,{start},{start + work_ns}\n")
        calls.append(f"mpi,MPI_Allreduce,7,7,0,{start + work_ns},{start + 99_000}\n")
        for index in range(4 * step + 1, 4 * step + 5):
            at = start + (index - 1) % 4 * work_ns // 4 + 100
            calls.append(
                f"HIP_RUNTIME_API_EXT,hipLaunchKernel,7,7,{index},{at},{at + 900}\n"
            )
            name = f'"void library::kernel_{index % 50}<float, 4>(float*, int)"'
            times = f"{at + 1000},{at + work_ns // 4}"
            kernels.append(
                f"KERNEL_DISPATCH,Agent 1,0,7,{index},{name},{index},{times},256,65536\n"
            )
    directory.mkdir(parents=True)
    (directory / "7_hip_api_trace.csv").write_text("".join(calls))
    (directory / "7_kernel_trace.csv").write_text("".join(kernels))
    convert = [gable, "convert", str(directory), "-d", str(directory), "-f", "rocpd"]
    subprocess.run(convert, check=True, capture_output=True)
    return directory / "out_results.db"


def write_job(
    gable: str, directory: Path, ranks: int, events: int
) -> tuple[Path, Path]:
    """Gives the job's directory, and a script with which sqlite3 goes through it."""
    usual = write_template(gable, directory / "usual", events, 60_000)
    slow = write_template(gable, directory / "slow", events, 90_000)
    job, script = directory / "job", []
    job.mkdir()
    for rank in range(ranks):
        path = shutil.copy(
            slow if rank == SLOW_RANK else usual, job / f"rank{rank}_results.db"
        )
        with closing(sqlite3.connect(path)) as database, database:
            database.execute("PRAGMA synchronous = OFF")
            names = (
                "SELECT name FROM sqlite_master WHERE name GLOB 'rocpd_info_process_*'"
            )
            table = database.execute(names).fetchone()[0]
            extras = json.dumps({"gable": {"rank": rank, "job_size": ranks}})
            database.execute(f"UPDATE {table} SET extdata = ?", [extras])
        script.append(f".open --readonly {path}")
        script += [
            f"SELECT name, sum(duration) FROM {view} GROUP BY 1;"
            for view in ("kernels", "regions")
        ]
    (directory / "peer.sql").write_text("\n".join(script))
    return job, directory / "peer.sql"


def engine_totals(tables: Path, spark: bool) -> Totals:
    query = "SELECT name, count(*), sum(duration_ns) FROM {} GROUP BY name"
    if spark:
        builder = importlib.import_module("pyspark.sql").SparkSession.builder
        session = builder.master("local[2]").config("spark.ui.enabled", "false")
        session = session.config("spark.driver.host", "localhost").getOrCreate()
        rows = {
            at: session.sql(query.format(f"parquet.`{tables / at}`")).collect()
            for at in TABLES
        }
    else:
        sql = importlib.import_module("duckdb").sql
        rows = {
            at: sql(query.format(f"'{tables / at}/*.parquet'")).fetchall()
            for at in TABLES
        }
    return {at: {name: (calls, ns) for name, calls, ns in rows[at]} for at in TABLES}


def check_tables(gable: str, job: Path, spark: bool) -> bool:
    """Converts to Parquet, and says whether the report and the engines agree."""
    text = subprocess.check_output([gable, "report", "-f", "json", str(job)])
    report, tables = json.loads(text), job.with_name("tables")
    seconds, megabytes = measure(
        [gable, "convert", str(job), "-d", str(tables), "-f", "parquet"], 1
    )
    size = sum(path.stat().st_size for path in tables.glob("*/*")) / 1e6
    print(f"  to Parquet {seconds:.2f} s, {megabytes:.0f} MB; {size:.0f} MB on disk")
    expected = {
        table: {row["name"]: (row["calls"], row["total_ns"]) for row in report[key]}
        for table, key in TABLES.items()
    }
    checks = {"straggler named": report["job"]["straggler"] == SLOW_RANK}
    checks["DuckDB agrees"] = engine_totals(tables, False) == expected
    if spark:
        checks["Spark agrees"] = engine_totals(tables, True) == expected
    print(f"  {checks}")
    return all(checks.values())


def write_profiles(job: Path) -> Path:
    """A job in which each rank has the workload of the H100's example."""
    example = Path(__file__).parent.parent / "examples/h100"
    manifest = json.loads((example / "gable.json").read_text())
    for rank in range(RANKS):
        directory = shutil.copytree(example, job / str(rank))
        manifest["job"] = {"rank": rank, "size": RANKS}
        (directory / "gable.json").write_text(json.dumps(manifest))
    return job


def time_analysis(gable: str, runs: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        job = write_profiles(Path(scratch))
        seconds, megabytes = measure([gable, "analyze", str(job)], runs)
    print(f"30 dispatches a rank: analyze {seconds:.2f} s, {megabytes:.0f} MB")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gable", help="a release build")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--spark", action="store_true", help="needs pyspark and Java")
    arguments = parser.parse_args()
    gable, met, seconds = arguments.gable, True, []
    time_analysis(gable, arguments.runs)
    for events in EVENTS, 10 * EVENTS:
        with tempfile.TemporaryDirectory() as scratch:
            job, script = write_job(gable, Path(scratch), RANKS, events)
            # Writing back the files would otherwise compete with the first run.
            os.sync()
            taken, megabytes = measure([gable, "report", str(job)], arguments.runs)
            seconds.append(taken)
            print(f"{events} events a rank: report {taken:.2f} s, {megabytes:.0f} MB")
            if events == EVENTS:
                peer, _ = measure(["sqlite3", ":memory:", f".read {script}"], 1)
                print(f"  {taken / peer:.2f}x sqlite3", flush=True)
                met &= taken < SECONDS and megabytes < MEGABYTES
                met &= check_tables(gable, job, arguments.spark)
    growth = seconds[1] / seconds[0]
    print(f"Ten times the events take {growth:.1f} times as long")
    met &= growth <= GROWTH
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
