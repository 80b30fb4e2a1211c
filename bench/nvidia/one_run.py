#!/usr/bin/env python3
"""Measures what one run of `gable profile` costs on a GPU, and how right its verdicts are.

It needs nvcc, ncu and PyTorch. It prints Markdown, and exits with 1 if a goal is missed. Profiles
stay in DIRECTORY, where later checks find those of earlier ones.
"""

import argparse
import csv
import json
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path
from subprocess import PIPE
from typing import Any

from against_ncu import DURATION, HERE, run_ncu

DRAM = ["dram__bytes_read.sum", "dram__bytes_write.sum"]
TENSOR = "sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_elapsed"
STEPS = {"train": 1000, "graph": 6000}
# The same kernels without a graph, which is how --rerun and ncu can count them.
EAGER = {"train": "train", "graph": "decode"}
LONGEST_SECONDS = 200

Kernel = dict[str, Any]


@dataclass
class Timing:
    """Of one run of a program that prints its own pace."""

    start_up_seconds: float
    step_us: float
    closing_seconds: float


@dataclass
class Bench:
    gable: str
    directory: Path
    rounds: int
    misses: int = 0

    def report(self, what: str, figure: str, is_met: bool) -> None:
        print(f"| {what} | {figure}{'' if is_met else ' (miss)'} |", flush=True)
        self.misses += not is_met

    def built(self, source: Path, *flags: str) -> str:
        program = self.directory / (source.stem + "".join(flags))
        if not program.exists():
            command = ["nvcc", "-O3", "-arch=native", *flags, "-o", str(program)]
            subprocess.run([*command, str(source)], check=True)
        return str(program)

    def profile(self, name: str, program: list[str], *flags: str) -> list[str]:
        out = str(self.directory / f"{name}.profile")
        return [self.gable, "profile", "--overwrite", "-p", out, *flags, "--", *program]

    def run(self, name: str, command: list[str]) -> str:
        log = self.directory / f"{name}.log"
        with log.open("w") as file:
            subprocess.run(
                command, stdout=file, stderr=file, timeout=LONGEST_SECONDS, check=True
            )
        return log.read_text()

    def timing(self, name: str, command: list[str]) -> Timing:
        start = time.time()
        output = self.run(name, command)
        end = time.time()
        printed = dict(re.findall(r"(warm at|us per step|ended at): (\S+)", output))
        return Timing(
            float(printed["warm at"]) - start,
            float(printed["us per step"]),
            end - float(printed["ended at"]),
        )

    def read(self, verb: str, name: str, *arguments: str) -> Any:
        out = str(self.directory / f"{name}.profile")
        command = [self.gable, verb, out, *arguments, "--format", "json"]
        return json.loads(
            subprocess.run(command, check=True, capture_output=True).stdout
        )

    def kernels(self, name: str, *flags: str) -> list[Kernel]:
        kernels: list[Kernel] = self.read("analyze", name, *flags)["kernels"]
        return kernels

    def cost(self, name: str, program: list[str], goal: float) -> None:
        # The shell notes when the program has really ended, which is after its own last line.
        program = ["sh", "-c", '"$@" && date "+ended at: %s.%N"', "sh", *program]
        pairs = [
            (
                self.timing(f"{name}-alone", program),
                self.timing(name, self.profile(name, program)),
            )
            for _ in range(self.rounds)
        ]
        ratio = statistics.median(b.step_us / a.step_us for a, b in pairs)
        delay = statistics.median(
            b.start_up_seconds - a.start_up_seconds for a, b in pairs
        )
        closing = statistics.median(b.closing_seconds for _, b in pairs)
        alone = statistics.median(a.step_us for a, _ in pairs)
        self.report(
            f"{name}: a step of {alone:,.0f} µs", f"{ratio:.3f}×", ratio <= goal
        )
        self.report(f"{name}: start-up", f"{delay:+.2f} s", delay <= 2)
        self.report(f"{name}: from exit to verdicts", f"{closing:.2f} s", closing <= 2)

    def share(
        self, name: str, what: str, goal: float, holds: Callable[[Kernel], bool]
    ) -> None:
        percent = sum(k["percent"] or 0 for k in self.kernels(name) if holds(k))
        self.report(f"{name}: time {what}", f"{percent:.1f}%", percent >= goal)


def gpt(steps: int, *modes: str) -> list[str]:
    return [sys.executable, str(HERE / "gpt.py"), str(steps), *modes]


def ceilings(bench: Bench) -> None:
    """Fills the caches, which the goals for start-up presume."""
    program = bench.built(HERE.parents[1] / "examples" / "three_limits.cu")
    bench.run("example", bench.profile("example", [program]))
    bench.share("example", "with FLOPs", 99, lambda k: k["flops"] is not None)


def pipes(bench: Bench) -> None:
    bench.run("pipes", bench.profile("pipes", [bench.built(HERE / "pipes.cu")]))

    def is_right(kernel: Kernel) -> bool:
        units, number = kernel["name"].split("_")
        rule = "matrix_units" if units == "matrix" else f"{number}_pipe"
        return bool((kernel["verdict"]["cause"] or {}).get("rule") == rule)

    bench.share("pipes", "with the right pipe", 99, is_right)


def faults(bench: Bench) -> None:
    bench.run("faults", bench.profile("faults", [bench.built(HERE / "faults.cu")]))
    kernels = {kernel["name"]: kernel for kernel in bench.kernels("faults")}
    for name in sorted(name for name in kernels if name.endswith("_fault")):
        verdict = kernels[name]["verdict"]
        twin = kernels[name.replace("_fault", "_fixed")]
        gain = kernels[name]["mean_ns"] / twin["mean_ns"]
        fault = verdict["fault"] or {"rule": None, "estimated_speedup": 0}
        is_gone = all(it["rule"] != fault["rule"] for it in twin["verdict"]["findings"])
        bound = verdict["speedup_at_roof"]
        bench.report(
            f"{name}: led by `{fault['rule']}`",
            f"gained {gain:.2f}×; estimated {fault['estimated_speedup']:.2f}×, at most {bound:.2f}×",
            bool(fault["rule"]) and is_gone and gain <= bound,
        )


def cuda(bench: Bench) -> None:
    bench.cost("cuda", [bench.built(HERE / "steady.cu")], 1.03)


def pytorch(bench: Bench) -> None:
    for mode, steps in STEPS.items():
        bench.cost(mode, gpt(steps, mode), 1.10)
        bench.share(mode, "with a verdict", 95, lambda k: bool(k["verdict"]["cause"]))


class Turns:
    """A copy of the GPT that trains when it is told to, after these words."""

    def __init__(self, launcher: list[str]) -> None:
        program = ["taskset", "-c", "4-7", sys.executable, str(HERE / "turns.py")]
        self.process = subprocess.Popen(
            launcher + program, stdin=PIPE, stdout=PIPE, text=True
        )

    def take(self, steps: int) -> float:
        assert self.process.stdin and self.process.stdout
        print(steps, file=self.process.stdin, flush=True)
        return float(self.process.stdout.readline().removeprefix("turn:"))

    def end(self) -> int:
        self.process.communicate(timeout=LONGEST_SECONDS)
        return self.process.returncode


def mean_turns(copies: list[Turns]) -> list[float]:
    """The host sets a training step's pace, and its speed drifts by more than gable costs."""
    for copy in copies:
        copy.take(STEPS["train"] // 5)
    rounds = [[copy.take(20) for copy in copies] for _ in range(40)]
    return [statistics.mean(times) for times in zip(*rounds)]


def turns(bench: Bench) -> None:
    copies = [Turns([]), Turns(bench.profile("turns", []))]
    alone, profiled = mean_turns(copies)
    for copy in copies:
        copy.end()
    what = f"train: a step of {alone:,.0f} µs, in turns"
    bench.report(what, f"{profiled / alone:.3f}×", profiled / alone <= 1.10)


def rerun(bench: Bench) -> None:
    # One process runs both modes, since most of a pass is PyTorch's start.
    program = gpt(3, *EAGER.values())
    bench.run("rerun", bench.profile("rerun", program, "--rerun", "--range", "last"))
    compare_with_rerun(bench)


def compare_with_rerun(bench: Bench) -> None:
    with (bench.directory / "rerun.profile" / "pmc_perf.csv").open() as table:
        ids = [int(row["Dispatch_ID"]) for row in csv.DictReader(table)]
    _, second = max(pairwise(ids), key=lambda pair: pair[1] - pair[0])
    for mode, launches in zip(EAGER, [f"0:{second}", f"{second}:{ids[-1] + 1}"]):
        kernels = bench.kernels("rerun", "-d", launches)
        exact = {k["name"]: k["verdict"]["limiter"] for k in kernels}
        bench.share(mode, "with the limiter of `--rerun`", 90, partial(agrees, exact))


def agrees(exact: dict[str, str], kernel: Kernel) -> bool:
    limiter = kernel["verdict"]["limiter"]
    return bool(limiter != "unknown" and limiter == exact.get(kernel["name"]))


def ncu(bench: Bench) -> None:
    for eager in EAGER.values():
        result = run_ncu(
            [*DRAM, TENSOR], gpt(1, eager), "--print-kernel-base", "mangled"
        )
        launches: dict[str, list[dict[str, float]]] = {}
        for symbol, row in result.launches:
            values = {
                c: float(row[c].replace(",", "")) for c in [*DRAM, TENSOR, DURATION]
            }
            launches.setdefault(symbol, []).append(values)
        (bench.directory / f"{eager}-ncu.json").write_text(json.dumps(launches))
    compare_with_ncu(bench)


def compare_with_ncu(bench: Bench) -> None:
    for mode, eager in EAGER.items():
        launches = json.loads((bench.directory / f"{eager}-ncu.json").read_text())
        names = bench.read("query", mode, "SELECT * FROM kernel_symbols")
        theirs = {n["display_name"]: launches.get(n["kernel_name"]) for n in names}
        bench.share(
            mode, "within 10 points of ncu", 90, partial(is_near, theirs, False)
        )
        # ncu's time of a kernel has about 1.5 µs of its launch too.
        what = "within 10 points of ncu's counts over the kernel's own time"
        bench.share(mode, what, 90, partial(is_near, theirs, True))


def is_near(theirs: dict[str, Any], in_own_time: bool, kernel: Kernel) -> bool:
    ours = kernel["quantities"]
    launches = theirs.get(kernel["name"])
    dram, roof, tensor = (ours[n] for n in ["dram_use", "dram_roof", "matrix_busy"])
    if dram is None or tensor is None or not launches:
        return False
    total_ns = sum(launch[DURATION] for launch in launches)
    if in_own_time:
        total_ns = kernel["mean_ns"] * len(launches)
    moved = sum(launch[counter] for launch in launches for counter in DRAM)
    busy = sum(launch[TENSOR] * launch[DURATION] for launch in launches)
    errors = [dram - 100 * moved / total_ns / roof, tensor - busy / total_ns]
    return all(abs(error) <= 10 for error in errors)


def ends(bench: Bench, name: str, program: list[str]) -> None:
    for flags in [[], ["--rerun", "-b", "17.2"]]:
        start = time.time()
        label = name + "".join(flags[:1])
        bench.run(label, bench.profile(label, program, *flags))
        what = " ".join([name, *flags[:1]])
        bench.report(f"{what}: ends normally", f"{time.time() - start:.0f} s", True)


def handshake(bench: Bench) -> None:
    ends(bench, "handshake", [bench.built(HERE / "handshake.cu")])


def nccl(bench: Bench) -> None:
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone"]
    ends(bench, "nccl", [*torchrun, str(HERE / "collectives.py")])


def main(all_checks: list[Callable[[Bench], None]], description: str | None) -> int:
    checks = {check.__name__: check for check in all_checks}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("gable")
    parser.add_argument("directory", type=Path)
    parser.add_argument("--checks", nargs="+", choices=checks, default=list(checks))
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    arguments.directory.mkdir(parents=True, exist_ok=True)
    bench = Bench(arguments.gable, arguments.directory.resolve(), arguments.rounds)
    print("| Check | Result |\n|---|--:|")
    for name in arguments.checks:
        try:
            checks[name](bench)
        except subprocess.SubprocessError as error:
            bench.report(name, str(error), False)
    return int(bench.misses > 0)


if __name__ == "__main__":
    costs = [ceilings, pipes, faults, cuda, pytorch, turns]
    sys.exit(main([*costs, handshake, nccl, ncu, rerun], __doc__))
