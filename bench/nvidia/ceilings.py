#!/usr/bin/env python3
"""Checks gable's ceilings, FLOP counts and metrics on one GPU, beside NVIDIA's own tools.

Usage: ceilings.py GABLE DIR. It needs nvcc, cuBLAS and ncu, prints Markdown, and exits with 1 if a
goal is missed. The workloads stay in DIR: the example and the tests' recordings come from there.
"""

import csv
import io
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

from against_ncu import run_ncu, timed

HERE = Path(__file__).resolve().parent
PROGRAMS = {
    "peers": ["peers.cu", "-lcublas"],
    "known_answers.out": ["known_answers.cu"],
    "three_limits": ["../../examples/three_limits.cu"],
}
MOST_SECONDS = 10
RATE_SIDE = 8192
# cuBLAS pads 8192 to its tiles of 320, and that work is counted. 4096 needs no padding.
COUNT_SIDE = 4096
ALL_PANELS = "2,3,4,7,8,10,11,12,13,16,17"

# A ceiling, the line of peers.cu or the data sheet's quantity beside it, and the least ratio.
CEILINGS = [
    ("HBMBw", "copy", 0.95),
    ("L1Bw", "l1_bytes_peak", None),
    ("LDSBw", "lds_bytes_peak", None),
    ("FP16Flops", "vector_flops_fp16_peak", None),
    ("FP32Flops", "vector_flops_fp32_peak", 0.9),
    ("FP64Flops", "vector_flops_fp64_peak", 0.9),
    ("MFMABF16Flops", "BF16", 0.95),
    ("MFMAF16Flops", "FP16", None),
    ("MFMATF32Flops", "TF32", None),
    ("MFMAF64Flops", "FP64", None),
]

# A metric of gable's, ncu's for the same thing, what makes their units equal, and the difference
# allowed. Those that depend on timing differ from run to run.
STALLED = "smsp__warp_issue_stalled_{}_per_warp_active.pct"
BUSY = "{}.avg.pct_of_peak_sustained_elapsed"
METRICS = [
    ("Active Threads", "smsp__thread_inst_executed_pred_on_per_inst_executed.ratio", 100 / 32, 0.1),
    ("Load Coalescing", "smsp__sass_average_data_bytes_per_sector_mem_global_op_ld.pct", 1, 0.1),
    ("Sectors per Load", "l1tex__average_t_sectors_per_request_pipe_lsu_mem_global_op_ld.ratio", 1, 0.1),
    ("All Limits", "sm__maximum_warps_per_active_cycle_pct", 1, 0.1),
    ("Whole Device", BUSY.format("sm__warps_active"), 1, 5),
    ("L1 Hit Rate", "l1tex__t_sector_hit_rate.pct", 1, 5),
    ("Busy (To SMs)", BUSY.format("lts__lts2xbar_cycles_active"), 1, 5),
    ("Long Scoreboard", STALLED.format("long_scoreboard"), 1, 10),
    ("Barrier Wait", STALLED.format("barrier"), 1, 5),
    ("Math Pipe Throttle", STALLED.format("math_pipe_throttle"), 1, 5),
]  # fmt: skip
# Shorter kernels are mostly their own start and end.
LEAST_NS = 100_000


class Bench:
    def __init__(self, gable: str, directory: Path) -> None:
        self.gable, self.directory = gable, directory
        self.misses = 0

    def judged(self, text: str, good: bool) -> str:
        self.misses += not good
        return text if good else f"{text} (miss)"

    def profile(self, name: str, *words: str) -> float:
        command = [self.gable, "profile", "--overwrite", "-p", name, *words]
        return timed(["env", "-C", str(self.directory), *command])[1]

    def analyze(self, name: str, *words: str) -> str:
        return timed([self.gable, "analyze", str(self.directory / name), *words])[0]

    def kernels(self, name: str) -> list[dict[str, Any]]:
        return list(json.loads(self.analyze(name, "--format", "json"))["kernels"])

    def compare_ceilings(self, seconds: float) -> None:
        with open(self.directory / "ceilings/roofline.csv", newline="") as file:
            ours = next(csv.DictReader(file))
        rates, _ = timed([str(self.directory / "peers"), "10", str(RATE_SIDE)])
        peers = {name: float(rate) for name, rate in map(str.split, rates.splitlines())}
        peers |= self.kernels("example")[0]["quantities"]
        print(
            "| Ceiling | Measured | Beside | Its rate | Ratio |\n|---|--:|---|--:|--:|"
        )
        for name, peer, least in CEILINGS:
            ratio = float(ours[name]) / peers[peer]
            judged = self.judged(f"{ratio:.3f}", ratio >= (least or 0))
            print(
                f"| {name} | {float(ours[name]):,.0f} | {peer} | {peers[peer]:,.0f} | {judged} |"
            )
        print(
            "\nAll ceilings take",
            self.judged(f"{seconds:.1f} s", seconds < MOST_SECONDS),
        )

    def compare_roofs(self) -> None:
        print("\n| Workload | Nearest to a roof | Share |\n|---|---|--:|")
        for name in ["example", "known_answers", "cublas"]:
            share, roof, kernel = max(
                (share, roof, kernel["name"])
                for kernel in self.kernels(name)
                for roof, share in kernel["quantities"].items()
                if roof.endswith("_use") and share is not None
            )
            print(
                f"| {name} | `{kernel[:40]}`, {roof} | {self.judged(f'{share:.1f}%', share <= 100)} |"
            )

    def compare_products(self) -> None:
        print("\n| Product | FLOPs | Over 2·M·N·K |\n|---|--:|--:|")
        kernels = self.kernels("cublas")
        for unit in [
            "matrix_flops_bf16",
            "matrix_flops_fp16",
            "matrix_flops_tf32",
            "vector_flops_fp32",
            "matrix_flops_fp64",
        ]:
            flops = max(kernels, key=lambda kernel: kernel["quantities"][unit])["flops"]
            excess = flops / (2 * COUNT_SIDE**3) - 1
            print(
                f"| {unit} | {flops:,.0f} | {self.judged(f'{excess:+.3%}', abs(excess) <= 0.01)} |"
            )

    def compare_metrics(self) -> None:
        names = [name for _, name, _, _ in METRICS]
        program = [str(self.directory / "known_answers.out")]
        theirs = run_ncu(names, program, "--replay-mode", "application")
        ours = {}
        for kernel in self.kernels("known_answers"):
            if kernel["mean_ns"] >= LEAST_NS:
                cells = self.analyze(
                    "known_answers", "-k", str(kernel["rank"]), "--format", "csv"
                )
                rows = csv.DictReader(io.StringIO(cells))
                ours[kernel["name"]] = {
                    row["metric"]: row["value"]
                    for row in rows
                    if row["column"] == "Avg"
                }
        print(
            "\n| Metric | Kernels | Largest difference from ncu | In |\n|---|--:|--:|---|"
        )
        for title, name, scale, allowed in METRICS:
            differences = [
                (
                    abs(float(values[title]) - scale * theirs.values(kernel, name)[0]),
                    kernel,
                )
                for kernel, values in ours.items()
                if values[title]
            ]
            most, kernel = max(differences)
            print(
                f"| {title} | {len(differences)} | {self.judged(f'{most:.2f}', most <= allowed)} | `{kernel}` |"
            )


def main(gable: str, directory: Path) -> bool:
    directory.mkdir(exist_ok=True)
    builds = []
    for program, (source, *libraries) in PROGRAMS.items():
        flags = ["-O2", "-arch=native", "-o", str(directory / program), *libraries]
        builds.append(subprocess.Popen(["nvcc", str(HERE / source), *flags]))
    if sum(abs(build.wait()) for build in builds):
        return False
    bench = Bench(gable, directory)
    seconds = bench.profile("ceilings", "--bench-only")
    bench.profile("example", "--rerun", "--", "./three_limits")
    bench.profile("cublas", "--rerun", "--", "./peers", "1", str(COUNT_SIDE))
    flags = ["--rerun", "-b", ALL_PANELS]
    bench.profile("known_answers", *flags, "--", "./known_answers.out")
    bench.compare_ceilings(seconds)
    bench.compare_roofs()
    bench.compare_products()
    bench.compare_metrics()
    return bench.misses == 0


if __name__ == "__main__":
    sys.exit(
        0 if main(str(Path(sys.argv[1]).resolve()), Path(sys.argv[2]).resolve()) else 1
    )
