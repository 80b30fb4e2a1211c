"""Trains the GPT for some steps each time that it reads a line, and prints the time of one in µs."""

import sys

from gpt import prepare, seconds

step = prepare("train")
for line in sys.stdin:
    count = int(line)
    print(f"turn: {seconds(step, count) / count * 1e6:.1f}", flush=True)
