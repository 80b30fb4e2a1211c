"""Runs a script, and records its calls."""

import argparse
import builtins
import contextlib
import os
import re
import runpy
import sys

from .profiler import FakeProfiler, Profiler, config

CHOICES = {
    "include": "Record these whatever else",
    "exclude": "Leave out",
    "restrict": "Only",
}


def switch(word: str) -> bool:
    if word.lower() not in ("true", "on", "yes", "1", "false", "off", "no", "0"):
        raise argparse.ArgumentTypeError(
            "give true or false, and put -- before the script"
        )
    return word.lower() in ("true", "on", "yes", "1")


def pattern(text: str) -> str:
    try:
        return re.compile(text).pattern
    except re.error as error:
        raise argparse.ArgumentTypeError(
            f"{text!r} is no regular expression: {error}"
        ) from None


def parser() -> argparse.ArgumentParser:
    flags = argparse.ArgumentParser(
        "rocprof-sys-python", description=__doc__, allow_abbrev=False
    )
    add = flags.add_argument
    add("-b", "--builtin", action="store_true", help="Record only what @profile marks")
    add("-c", "--config", metavar="FILE", help="A configuration file")
    add("-s", "--setup", metavar="FILE", help="A script to run first, unrecorded")
    add("-v", "--verbosity", type=int, help=argparse.SUPPRESS)
    add(
        "--label",
        nargs="+",
        choices=["args", "file", "line"],
        default=[],
        help="Add to names",
    )
    for names, purpose in (
        (["-F", "--full-filepath"], "Whole paths"),
        (["--trace-c"], "C's calls"),
    ):
        add(*names, type=switch, nargs="?", const=True, default=False, help=purpose)
    for letter, sort in ("", "function"), ("M", "module"):
        for verb, purpose in CHOICES.items():
            names = [f"-{letter}{verb[0].upper()}", f"--{sort}-{verb}"]
            add(
                *names,
                dest=f"{verb}_{sort}s",
                type=pattern,
                nargs="+",
                default=[],
                help=purpose,
            )
    add("script", nargs=argparse.REMAINDER, help="The script and its arguments")
    return flags


def main() -> None:
    flags = parser()
    given = flags.parse_args()
    command = given.script[1:] if given.script[:1] == ["--"] else given.script
    if not command or not os.path.exists(command[0]):
        flags.error(
            f"there is no file {command[0]}" if command else "give a script after --"
        )
    if given.config:
        os.environ["ROCPROFSYS_CONFIG_FILE"] = given.config
    vars(config).update(
        {key: value for key, value in vars(given).items() if key in vars(config)}
    )
    config.include_args = "args" in given.label
    config.include_line = "line" in given.label
    config.include_filename = "file" in given.label or given.full_filepath
    vars(builtins).update(profile=Profiler(), noprofile=FakeProfiler())
    sys.argv = command
    sys.path[0] = os.path.dirname(os.path.abspath(command[0]))
    prepared = runpy.run_path(given.setup) if given.setup else None
    with contextlib.nullcontext() if given.builtin else Profiler():
        runpy.run_path(command[0], prepared, "__main__")


main()
