#!/usr/bin/env python3
"""Checks the steps, operators and findings that gable gives for PyTorch on a GPU.

It prints Markdown, and exits with 1 if a goal is missed. Profiles stay in DIRECTORY.
"""

import json
import re
import signal
import subprocess
import sys
from collections import Counter
from typing import Any

from against_ncu import HERE
from one_run import Bench, Turns, gpt, main, mean_turns

SCRIPT = HERE / "faulty_training.py"
STEPS = 300
BATCH = 32
FAULTS = ["data_loader", "synchronization"]


def training(steps: int, *options: str) -> list[str]:
    return [sys.executable, str(SCRIPT), str(steps), str(BATCH), *options]


def step_ms(bench: Bench, name: str, command: list[str]) -> float:
    return float(re.findall(r"us per step: (\S+)", bench.run(name, command))[0]) / 1e3


def findings(bench: Bench) -> None:
    faulty = training(STEPS, "loader", "item")
    before_ms = step_ms(bench, "faulty", bench.profile("faulty", faulty))
    found = bench.read("report", "faulty")["findings"]
    lines = SCRIPT.read_text().splitlines()
    for number, (kind, finding) in enumerate(zip(FAULTS, found + [{}, {}]), 1):
        line = (finding.get("source") or {}).get("line", 1)
        is_right = finding.get("kind") == kind and lines[line - 1].endswith(f"# {kind}")
        bench.report(
            f"finding {number}", f"{finding.get('kind')}, line {line}", is_right
        )
    gain_ms = before_ms - step_ms(bench, "first-fixed", training(STEPS, "item"))
    predicted_ms = found[0]["step_gain_ns"] / 1e6
    figure = f"{gain_ms:.1f} ms; predicted {predicted_ms:.1f} ms"
    bench.report(
        "gain of the first fix", figure, abs(gain_ms / predicted_ms - 1) <= 0.25
    )

    profiled_ms = step_ms(bench, "fixed", bench.profile("fixed", training(STEPS)))
    kinds = [it["kind"] for it in bench.read("report", "fixed")["findings"]]
    bench.report("findings once fixed", str(kinds), not set(kinds) & set(FAULTS))
    alone_ms = step_ms(bench, "fixed-alone", training(STEPS))
    ratio = profiled_ms / alone_ms
    bench.report(f"a step of {alone_ms:.1f} ms", f"{ratio:.3f}×", ratio <= 1.15)


def by_operator(events: list[dict[str, Any]]) -> tuple[Counter[Any], Counter[str]]:
    """From torch.profiler's trace: the launches of each kernel, and each operator's GPU time."""
    operators = (it for it in events if it.get("cat") == "cpu_op")
    names = {it["args"]["External id"]: it["name"] for it in operators}
    launches: Counter[Any] = Counter()
    gpu_ns: Counter[str] = Counter()
    for kernel in (it for it in events if it.get("cat") == "kernel"):
        operator = names.get(kernel["args"].get("External id"), "")
        launches[operator, function(kernel["name"])] += 1
        gpu_ns[operator] += round(1e3 * kernel["dur"])
    return launches, gpu_ns


def function(kernel: str) -> str:
    """Demanglers spell the rest of a name differently."""
    name = kernel.replace("(anonymous namespace)", "").removeprefix("void ")
    return re.split("[<(]", name)[0].split()[-1]


def peer(bench: Bench) -> None:
    trace = bench.directory / "peer.json"
    bench.run("peer", training(40, "loader", "item", str(trace)))
    launches, gpu_ns = by_operator(json.loads(trace.read_text())["traceEvents"])
    bench.run("beside", bench.profile("beside", training(40, "loader", "item")))
    operators = bench.read("report", "beside")["operators"]
    ours: Counter[Any] = Counter()
    for operator in operators:
        for kernel in operator["kernel_names"]:
            ours[operator["name"], function(kernel["name"])] += kernel["calls"]
    unlike = (ours - launches) + (launches - ours)
    what = f"of {launches.total():,} launches, with another operator or kernel"
    bench.report(what, str(dict(unlike) or 0), not unlike)
    for operator in operators:
        if (theirs_ns := gpu_ns[operator["name"]]) >= gpu_ns.total() / 100:
            ratio = operator["gpu_ns"] / theirs_ns
            what = f"GPU time of {operator['name']}"
            bench.report(what, f"{ratio:.3f}×", abs(ratio - 1) <= 0.05)


def graph(bench: Bench) -> None:
    own_ms = step_ms(bench, "graph", bench.profile("graph", gpt(2000, "graph")))
    step = bench.read("report", "graph")["processes"][0]["typical_step"]
    ratio = step["duration_ns"] / 1e6 / own_ms
    what = "graph: gable's step, over the program's own figure"
    bench.report(what, f"{ratio:.3f}×", abs(ratio - 1) <= 0.1)
    known = "iif(operator IS NULL OR module IS NULL, 0, duration)"
    query = f"SELECT 100.0 * sum({known}) / sum(duration) AS percent FROM launches"
    percent = bench.read("query", "graph", query)[0]["percent"]
    bench.report(
        "graph: time with operator and module", f"{percent:.1f}%", percent >= 95
    )


def paused(bench: Bench) -> None:
    """A copy that is paused takes turns with one that runs alone, and is then attached to."""
    out = ["--overwrite", "-d", str(bench.directory / "paused")]
    alone, server = (
        Turns(it) for it in [[], [bench.gable, "trace", "--paused", *out, "--"]]
    )
    alone_us, paused_us = mean_turns([alone, server])
    bench.report("paused", f"{paused_us / alone_us:.3f}×", paused_us / alone_us <= 1.02)
    whole = 0
    for number in range(20):
        out = ["--overwrite", "-d", str(bench.directory / "attached.profile")]
        command = [bench.gable, "sample", "--pid", str(server.process.pid), *out]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as gable:
            assert gable.stderr
            gable.stderr.readline()
            server.take(3)
            gable.send_signal(signal.SIGKILL if number == 10 else signal.SIGTERM)
            gable.stderr.read()
        if number != 10:
            operators = bench.read("report", "attached")["operators"]
            whole += any(
                (it["name"], it["kernels"]) == ("aten::gelu", 18) for it in operators
            )
    is_well = [copy.end() for copy in [alone, server]] == [0, 0]
    bench.report(
        "attachments with every kernel", f"{whole} of 19", is_well and whole == 19
    )


if __name__ == "__main__":
    sys.exit(main([findings, peer, graph, paused], __doc__))
