"""Uses the package `gable` around parts of its run, and prints what that recorded."""

import json
import os

import gable
import torch

layer = torch.nn.Linear(256, 256)
inputs = torch.ones(256, 256)
variables = dict(os.environ)


def work(count):
    for _ in range(count):
        layer(inputs)


seen = []
for count in [300, 200]:
    work(7)
    with gable.profile() as recording:
        work(count)
    work(7)
    seen += [row for row in recording.operators if row["name"] == "aten::addmm"]

recording = gable.open(recording.path)
try:
    gable.open("absent")
except gable.Error as error:
    refusal = str(error)
answer = {
    "calls": [row["calls"] for row in seen],
    "function": next(row for row in recording.hot_functions if row["name"] == "work"),
    "sql": recording.query(
        "SELECT count(*) AS n FROM regions WHERE name = 'aten::addmm'"
    ),
    "notebook": recording._repr_markdown_(),
    "refusal": refusal,
    "kept_environment": variables == dict(os.environ),
}
print(json.dumps(answer))
