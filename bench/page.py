"""Time how long a page of a million events takes to open, and its frames while it is moved.

The page is opened at its timeline in headless Chromium, with no GPU, in a window of 1440 by 900.
Then one key is pressed in every frame. Needs chromium. Exits 1 on a miss.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from trace_files import write_launches, write_ranges

OPENING_MS = 2000
# At 60 Hz, a frame that takes longer than this has missed its turn.
LATE_MS = 1.5 * 1000 / 60
MOST_LATE_SHARE = 0.05
# Chromium goes on starting after its first tab is there, and that is not the page's time.
SETTLING_SECONDS = 5

# The milliseconds from the request for the page to the frame after the first that has the timeline.
OPENING = """(async () => {
  while (!("ready" in document.documentElement.dataset)) await new Promise(requestAnimationFrame);
  for (const _ of [1, 2]) await new Promise(requestAnimationFrame);
  return performance.now();
})()"""

# For each key, the time until the next frame, and the part of it that the page's scripts took.
FRAMES = """(async (keys) => {
  const lanes = document.querySelector("#timeline .lanes");
  const frames = [];
  let last = await new Promise(requestAnimationFrame);
  for (const key of keys) {
    let painting;
    requestAnimationFrame(() => (painting = performance.now()));
    const pressed = performance.now();
    lanes.dispatchEvent(new KeyboardEvent("keydown", { key }));
    const handling = performance.now() - pressed;
    const now = await new Promise(requestAnimationFrame);
    frames.push([now - last, handling + performance.now() - painting]);
    last = now;
  }
  return frames;
})"""

MOVES = {
    "pan, 60% of the trace in view": ("0w", "ddddaaaa" * 15),
    "pan, 1% in view": ("0" + "w" * 10, "d" * 60 + "a" * 60),
    "zoom to single events and back": ("0", ("w" * 30 + "s" * 30) * 2),
}


class Chromium:
    """One tab, driven over the DevTools pipe."""

    def __init__(self, profile: Path) -> None:
        flags = "--headless --no-sandbox --disable-gpu --remote-debugging-pipe --disable-background-networking"
        launch = 'exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1'
        self.process = subprocess.Popen(
            ["sh", "-c", launch, "sh", *flags.split(), f"--user-data-dir={profile}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        )
        self.unread = b""
        self.session: dict[str, str] = {}
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **target)
        self.call("Page.enable")
        size = {"width": 1440, "height": 900, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **size)

    def receive(self, is_awaited: Callable[[Any], bool]) -> Any:
        assert self.process.stdout
        while True:
            while b"\0" not in self.unread:
                self.unread += self.process.stdout.read(1 << 16) or sys.exit(
                    "Chromium has gone"
                )
            text, self.unread = self.unread.split(b"\0", 1)
            if is_awaited(message := json.loads(text)):
                return message

    def call(self, method: str, **parameters: Any) -> Any:
        assert self.process.stdin
        request = {"id": 1, "method": method, "params": parameters, **self.session}
        self.process.stdin.write(json.dumps(request).encode() + b"\0")
        return self.receive(lambda message: "id" in message)["result"]

    def visit(self, url: str) -> None:
        self.call("Page.navigate", url=url)
        self.receive(lambda message: message.get("method") == "Page.loadEventFired")

    def value(self, script: str) -> Any:
        reply = self.call(
            "Runtime.evaluate", expression=script, awaitPromise=True, returnByValue=True
        )
        return reply["result"].get("value")

    def close(self) -> None:
        self.process.communicate()


def measure(browser: Chromium, url: str, runs: int) -> bool:
    """Prints the figures of one address, and says whether they meet their limits."""
    openings = []
    for _ in range(runs):
        browser.visit("about:blank")
        browser.visit(url)
        openings.append(browser.value(OPENING))
    print(
        f"  opens in {statistics.median(openings):.0f} ms (at worst {max(openings):.0f} ms)"
    )
    met: bool = max(openings) < OPENING_MS
    for title, (before, keys) in MOVES.items():
        browser.value(f"{FRAMES}('{before}')")
        intervals, scripts = zip(*browser.value(f"{FRAMES}('{keys}')"), strict=True)
        late = sum(interval > LATE_MS for interval in intervals)
        print(
            f"  {title:31} frames: median {statistics.median(intervals):.1f} ms, worst {max(intervals):.0f} ms,"
            f" {late} of {len(intervals)} late; scripts: median {statistics.median(scripts):.1f} ms,"
            f" 95th percentile {statistics.quantiles(scripts, n=20)[-1]:.1f} ms"
        )
        met &= late <= MOST_LATE_SHARE * len(intervals)
    return met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gable", help="any build, since only the page is timed")
    parser.add_argument("--runs", type=int, default=5)
    arguments = parser.parse_args()
    cases: list[tuple[str, Callable[[Path], None], dict[str, str]]] = [
        ("nested ranges", write_ranges, {"as it opens": ""}),
        (
            "launches on 8 streams",
            write_launches,
            {"as it opens": "", "unfolded": "&open=0,1"},
        ),
        (
            "launches on 567 streams",
            lambda trace: write_launches(trace, 567),
            {"as it opens": "", "unfolded": "&open=0,1"},
        ),
    ]
    met = True
    for name, write, addresses in cases:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            trace = Path(scratch) / "trace"
            page = Path(scratch) / "page.html"
            trace.mkdir()
            write(trace)
            subprocess.run(
                [arguments.gable, "report", trace, "--html", page],
                capture_output=True,
                check=True,
            )
            browser = Chromium(Path(scratch) / "profile")
            time.sleep(SETTLING_SECONDS)
            for state, address in addresses.items():
                megabytes = page.stat().st_size / 1e6
                print(
                    f"\n{name}, {state}: {megabytes:.1f} MB; load {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores"
                )
                met &= measure(
                    browser, f"{page.as_uri()}#view=timeline{address}", arguments.runs
                )
            browser.close()
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
