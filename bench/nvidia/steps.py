#!/usr/bin/env python3
"""Checks the steps, operators and findings that gable gives for PyTorch on a GPU.

It prints Markdown, and exits with 1 if a goal is missed. Profiles stay in DIRECTORY.
"""

import json
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Callable
from signal import SIGKILL, SIGTERM
from subprocess import DEVNULL, PIPE
from typing import Any

from against_ncu import HERE
from one_run import Bench, Turns, gpt, main, mean_turns

SCRIPT = HERE / "faulty_training.py"
STEPS = 300
BATCH = 32
# Each has a type of its own, so that no two share a kernel.
PRODUCTS = """import torch
def ones(kind, *shape): return torch.ones(shape, dtype=kind, device="cuda")
ones(torch.bfloat16, 4096, 1024) @ ones(torch.bfloat16, 1024, 2048)
torch.addmm(ones(torch.float16, 3072), ones(torch.float16, 8192, 768), ones(torch.float16, 768, 3072))
ones(torch.float32, 16, 512, 1024) @ ones(torch.float32, 16, 1024, 512)
torch.cuda.synchronize()"""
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
    between_ms = step_ms(bench, "first-fixed", training(STEPS, "item"))
    gain_ms = before_ms - between_ms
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
    predicted_ms = found[1]["step_gain_ns"] / 1e6
    figure = f"{between_ms - alone_ms:.2f} ms; predicted {predicted_ms:.2f} ms"
    bench.report("gain of the second fix, which has no goal", figure, True)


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


def churn(bench: Bench) -> None:
    bench.run("churn", bench.profile("churn", training(40, "churn")))
    found = [it["kind"] for it in bench.read("report", "churn")["findings"]]
    bench.report("findings for emptying the cache", str(found), "allocations" in found)


def short(bench: Bench) -> None:
    """All the steps of a short run are recorded, which slows a host that sets the pace."""
    recorded_ms = step_ms(bench, "short", bench.profile("short", gpt(60, "train")))
    step = bench.read("report", "short")["processes"][0]["typical_step"]
    alone_ms = step_ms(bench, "short-alone", gpt(300, "train"))
    ratio = step["duration_ns"] / 1e6 / alone_ms
    what = f"gable's step over {alone_ms:.1f} ms alone; {recorded_ms:.1f} ms recorded"
    bench.report(what, f"{ratio:.3f}×", abs(ratio - 1) <= 0.25)


def flops(bench: Bench) -> None:
    """The FLOPs of products from their shapes, beside those that the counters give."""
    bench.run(
        "flops",
        bench.profile(
            "flops", [sys.executable, "-c", PRODUCTS], "--roof-only", "--rerun"
        ),
    )
    counted = {
        it["name"]: it["flops"] for it in bench.read("analyze", "flops")["kernels"]
    }
    for operator in bench.read("report", "flops")["operators"]:
        if operator["name"] in ["aten::mm", "aten::addmm", "aten::bmm"]:
            ratio = operator["flops"] / sum(
                counted[it["name"]] for it in operator["kernel_names"]
            )
            what = f"FLOPs of {operator['name']} from shapes, over the counters'"
            bench.report(what, f"{ratio:.4f}×", abs(ratio - 1) <= 0.02)


def two_profilers(bench: Bench) -> None:
    program = training(10, str(bench.directory / "second.json"))
    is_named = "torch.profiler" in bench.run("two", bench.profile("two", program))
    bench.report("beside torch.profiler", "named" if is_named else "silent", is_named)


def attach(bench: Bench, server: Turns, verb: str, steps: int, end: int) -> None:
    out = ["--overwrite", "--output-directory", f"{bench.directory}/{verb}.profile"]
    command = [bench.gable, verb, "--pid", str(server.process.pid), *out]
    with subprocess.Popen(command, stderr=PIPE, stdout=DEVNULL, text=True) as gable:
        assert gable.stderr
        if not any("Recording process" in line for line in gable.stderr):
            raise subprocess.SubprocessError("gable did not attach")
        server.take(steps)
        gable.send_signal(end)
        gable.stderr.read()


def attach_often(bench: Bench, server: Turns, verb: str) -> None:
    whole = 0
    for number in range(20):
        attach(bench, server, verb, 3, SIGKILL if number == 10 else SIGTERM)
        if number != 10:
            operators = bench.read("report", verb)["operators"]
            whole += any(
                (it["name"], it["kernels"]) == ("aten::gelu", 18) for it in operators
            )
    bench.report("attachments with every kernel", f"{whole} of 19", whole == 19)


def compare(bench: Bench, what: str, copies: list[Turns]) -> None:
    alone_us, other_us = mean_turns(copies)
    bench.report(what, f"{other_us / alone_us:.3f}×", other_us / alone_us <= 1.02)


def compare_and_end(bench: Bench, copies: list[Turns]) -> None:
    compare(bench, "a step after gable has left", copies)
    statuses = [copy.end() for copy in copies]
    bench.report("exit statuses", str(statuses), not any(statuses))


def paused(bench: Bench) -> None:
    """A copy that is paused takes turns with one that runs alone, and is attached to."""
    out = ["--overwrite", "-d", str(bench.directory / "paused")]
    copies = [Turns([]), Turns([bench.gable, "trace", "--paused", *out, "--"])]
    compare(bench, "a step while it is paused", copies)
    attach_often(bench, copies[1], "sample")
    compare_and_end(bench, copies)


def injected(bench: Bench) -> None:
    """The same for a copy that was started without gable."""
    copies = [Turns([]), Turns([])]
    copies[1].take(3)
    attach_often(bench, copies[1], "trace")
    attach(bench, copies[1], "profile", 200, SIGTERM)
    bench.share("profile", "with a verdict", 95, lambda k: bool(k["verdict"]["cause"]))
    compare_and_end(bench, copies)


if __name__ == "__main__":
    checks: list[Callable[[Bench], None]] = [
        findings,
        peer,
        graph,
        churn,
        short,
        flops,
        two_profilers,
        paused,
        injected,
    ]
    sys.exit(main(checks, __doc__))
