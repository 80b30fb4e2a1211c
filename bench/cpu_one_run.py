"""Measure one run of `gable profile` on the CPU beside each program alone: the whole time, each hot
kernel's time and FLOPs, and the limiters beside a busy process.

A time is the best of its rounds, since a host's other tenants only add to it. Needs rustc and an
idle machine. Exits 1 on a miss.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cpu import check, misses, output_of, seconds_of

HERE = Path(__file__).parent
MOST_COST, TIME_TOLERANCE, FLOP_ERROR_PERCENT = 1.5, 0.1, 2.0
HOT_SHARE = 0.05
BUSY_RUNS = 10

Kernels = dict[str, dict[str, Any]]


@dataclass
class Program:
    name: str
    command: list[str | Path]
    launcher: list[str] = field(default_factory=list)
    allowance: float = 0.0
    # Counting all of a large library takes minutes, so a trace gives its times.
    can_rerun: bool = True


@dataclass
class Bench:
    gable: str
    scratch: Path
    rounds: int

    def profile(self, program: Program, *flags: str) -> tuple[float, Kernels, str]:
        """Its seconds, kernels and warnings. Reruns start the launcher, and are of the whole job."""
        workload = self.scratch / f"{program.name}{len(flags)}"
        gable: list[str | Path] = [self.gable, "profile", "--device=cpu", *flags]
        gable += ["--overwrite", "-p", workload, "--"]
        words = [*gable, *program.launcher] if flags else [*program.launcher, *gable]
        seconds = seconds_of(*words, *program.command)
        report = json.loads(output_of(self.gable, "analyze", "-f", "json", workload))
        kernels = {kernel["name"]: kernel for kernel in report["kernels"]}
        return seconds, kernels, " ".join(report["warnings"])

    def without_probes(self, program: Program) -> Kernels:
        if program.can_rerun:
            return self.profile(program, "--rerun", "--no-roof", "-b", "flops")[1]
        trace = self.scratch / "trace"
        flags = ["--ompt-trace", "--overwrite", "-d", str(trace)]
        output_of(self.gable, "trace", *flags, "--", *program.command)
        sql = "SELECT name, sum(duration) AS total_ns FROM regions WHERE tid = pid GROUP BY 1"
        rows = json.loads(output_of(self.gable, "query", "-f", "json", trace, sql))
        return {row["name"]: row for row in rows}

    def idle(self, program: Program) -> None:
        # The first run may measure the ceilings, and fills the system's cache of files.
        self.profile(program)
        seconds, profiles, references = [], [], []
        for _ in range(self.rounds):
            alone = seconds_of(*program.launcher, *program.command)
            profiled, kernels, _ = self.profile(program)
            seconds.append((alone, profiled))
            profiles.append(kernels)
            references.append(self.without_probes(program))
        alone, profiled = map(min, zip(*seconds, strict=True))
        figure = f"{profiled:.2f} s against {alone:.2f} s, {profiled / alone:.2f} times"
        check(program.name, figure, profiled <= MOST_COST * alone + program.allowance)
        for name in hot(profiles[0]):
            ours, theirs = (
                [run[name] for run in runs if name in run]
                for runs in (profiles, references)
            )
            compare(name, ours, theirs)

    def busy(self, program: Program) -> None:
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as spinner:
            try:
                runs = [self.profile(program) for _ in range(BUSY_RUNS)]
            finally:
                spinner.kill()
        names = list(hot(runs[0][1]))
        silent = [kernels for _, kernels, said in runs if "too busy" not in said]
        every = [kernels for _, kernels, _ in runs]
        figure = (
            f"{BUSY_RUNS - len(silent)} of {BUSY_RUNS} runs say that it is too busy; "
            f"{steady(names, every)} of {len(names)} hot kernels keep their limiter"
        )
        is_met = steady(names, silent) == len(names)
        check(f"{program.name} beside a busy process", figure, is_met)


def hot(kernels: Kernels) -> Iterator[str]:
    times = {name: kernel["total_ns"] or 0 for name, kernel in kernels.items()}
    return (name for name, ns in times.items() if ns >= HOT_SHARE * sum(times.values()))


def steady(names: list[str], runs: list[Kernels]) -> int:
    """How many of these kernels have one limiter in all runs."""
    limiters = (
        {run[name]["verdict"]["limiter"] if name in run else None for run in runs}
        for name in names
    )
    return sum(len(found) <= 1 for found in limiters)


def compare(
    name: str, ours: list[dict[str, Any]], theirs: list[dict[str, Any]]
) -> None:
    title = f"  {name[:70]}"
    if not theirs or any(run["total_ns"] is None for run in ours + theirs):
        return check(title, "some runs have no time for it", False)
    alone = [run["total_ns"] for run in theirs]
    ratio = min(run["total_ns"] for run in ours) / min(alone)
    figure = f"time {ratio:.2f}; alone it varies {max(alone) / min(alone):.2f} times"
    check(title, figure, abs(ratio - 1) <= TIME_TOLERANCE)
    limiters = {run["verdict"]["limiter"] for run in ours}
    check("    Limiter", " or ".join(sorted(limiters)), "unknown" not in limiters)
    if any(run["flops"] is None for run in ours):
        return check("    FLOPs", "unknown", False)
    marked = max(run["quantities"]["sampling_error"] for run in ours)
    figure = f"marked ±{marked:.2f}%" if marked else "marked exact"
    is_met = marked <= FLOP_ERROR_PERCENT
    if exact := theirs[0].get("flops"):
        off = 100 * max(abs(run["flops"] / exact - 1) for run in ours)
        figure += f", and at most {off:.2f}% from the reruns'"
        is_met &= off <= (FLOP_ERROR_PERCENT if marked else 0)
    return check("    FLOPs", figure, is_met)


def programs(arguments: argparse.Namespace, scratch: Path) -> Iterator[Program]:
    source = HERE.parent / "examples/kernels.rs"
    output_of("rustc", "-O", "-g", "-Ctarget-cpu=native", source, "--out-dir", scratch)
    yield Program("example", [scratch / "kernels"])
    for lulesh in arguments.lulesh:
        yield Program(Path(lulesh).name, [lulesh, "-q", "-s", "30", "-i", "100"])
    if arguments.lammps:
        command = [arguments.lammps, "-log", "none", "-in", HERE / "one_run/melt.lmp"]
        yield Program("LAMMPS", command, ["mpirun", "-np", "2"])
    if arguments.torch:
        command = [arguments.torch, HERE / "one_run/perceptron.py"]
        yield Program("PyTorch", command, allowance=5.0, can_rerun=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gable")
    parser.add_argument("--lulesh", nargs="*", default=[], help="builds of LULESH")
    parser.add_argument("--lammps", help="the program lmp")
    parser.add_argument("--torch", help="a Python that has PyTorch")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", choices=["idle", "busy"])
    arguments = parser.parse_args()
    os.environ.update(OMPI_ALLOW_RUN_AS_ROOT="1", OMPI_ALLOW_RUN_AS_ROOT_CONFIRM="1")
    with tempfile.TemporaryDirectory() as directory:
        bench = Bench(arguments.gable, Path(directory), arguments.rounds)
        for program in programs(arguments, bench.scratch):
            if arguments.only != "busy":
                bench.idle(program)
            if arguments.only != "idle":
                bench.busy(program)
    sys.exit(bool(misses))


if __name__ == "__main__":
    main()
