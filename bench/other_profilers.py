"""Time `gable report` on large traces of PyTorch, beside HolisticTraceAnalysis and `json.load`.

They are made by repeating the events of TRACE, a real one. Needs GNU time, and a Python that has
HolisticTraceAnalysis to run this script. Exits 1 on a miss.
"""

import argparse
import gzip
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

ROUNDS = 3
RANKS = 64
MOST_MEGABYTES = 500
IDS = ["correlation", "External id"]
LOAD = "import json, sys; json.load(open(sys.argv[1] + '/rank0.json'))"
PEER = """import sys
from hta.trace_analysis import TraceAnalysis
TraceAnalysis(trace_dir=sys.argv[1]).get_temporal_breakdown(visualize=False)"""


def repeated(trace: dict[str, Any], least_bytes: float) -> str:
    """The list of events, with as many later copies of them as make that size."""
    events = trace["traceEvents"]
    times = [event["ts"] for event in events if event["ph"] == "X"]
    period = 2 * (max(times) - min(times))
    parts: list[str] = []
    while sum(map(len, parts)) < least_bytes:
        parts.append(",\n".join(map(json.dumps, events)))
        for event in events:
            event["ts"] += period
            arguments = event.get("args", {})
            arguments.update(
                {key: arguments[key] + 10**7 for key in IDS if key in arguments}
            )
    return ",\n".join(parts)


def write(source: Path, directory: Path, ranks: int, least_bytes: float) -> float:
    """Returns the megabytes of all the ranks."""
    trace = json.loads(gzip.decompress(source.read_bytes()))
    events = repeated(trace, least_bytes)
    del trace["traceEvents"]
    directory.mkdir()
    for rank in range(ranks):
        trace["distributedInfo"] = {"rank": rank, "world_size": ranks}
        head = json.dumps(trace)[:-1]
        (directory / f"rank{rank}.json").write_text(
            f'{head}, "traceEvents": [\n{events}]}}'
        )
    return ranks * len(events) / 1e6


def measure(*command: str) -> tuple[float, float]:
    """Seconds and megabytes."""
    timed = ["/usr/bin/time", "-f", "%e %M", *command]
    said = subprocess.run(timed, check=True, capture_output=True, text=True).stderr
    seconds, kilobytes = map(float, said.splitlines()[-1].split())
    return seconds, kilobytes / 1000


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gable")
    parser.add_argument("trace", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        one = Path(scratch, "one")
        print(f"One trace of {write(arguments.trace, one, 1, 50e6):.0f} MB")
        commands = {
            "gable": [arguments.gable, "report"],
            "HolisticTraceAnalysis": [sys.executable, "-c", PEER],
            "json.load": [sys.executable, "-c", LOAD],
        }
        seconds = {}
        for name, command in commands.items():
            best = min(measure(*command, str(one)) for _ in range(ROUNDS))
            seconds[name] = best[0]
            print(f"{name}: {best[0]:.2f} s, {best[1]:.0f} MB")
        job = Path(scratch, "job")
        size = write(arguments.trace, job, RANKS, 2e9 / RANKS)
        job_seconds, megabytes = measure(arguments.gable, "report", str(job))
        print(
            f"{size:.0f} MB in {RANKS} ranks: {job_seconds:.1f} s, {megabytes:.0f} MB"
        )
    most = min(seconds["HolisticTraceAnalysis"] / 15, 0.3 * seconds["json.load"])
    return int(seconds["gable"] > most or megabytes > MOST_MEGABYTES)


if __name__ == "__main__":
    sys.exit(main())
