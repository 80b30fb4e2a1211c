"""Timing each call of a Python function."""

from __future__ import annotations

import contextlib
import functools
import inspect
import os
import re
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import Any

from ._runtime import encoded, library

PACKAGE = os.path.dirname(__file__) + os.sep
UNNAMED = "^<.*>$"
USUALLY_EXCLUDED = [UNNAMED, r"/(encoder|decoder|threading|runpy|pkgutil)\.py$"]


@dataclass
class Config:
    """Which calls are recorded, and how they are named. The lists hold regular expressions."""

    trace_c: bool = False
    include_args: bool = False
    include_line: bool = False
    include_filename: bool = False
    full_filepath: bool = False
    include_functions: list[str] = field(default_factory=list)
    exclude_functions: list[str] = field(default_factory=list)
    restrict_functions: list[str] = field(default_factory=list)
    include_modules: list[str] = field(default_factory=list)
    exclude_modules: list[str] = field(default_factory=list)
    restrict_modules: list[str] = field(default_factory=list)


config = Config()


def matches(patterns: list[str], name: str) -> bool:
    return any(re.search(pattern, name) for pattern in patterns)


def choose(function: str, file: str) -> bool | None:
    """Whether a call is recorded. With None, neither are those below it."""
    if file.startswith(PACKAGE):
        return False
    if config.restrict_functions:
        return matches(config.restrict_functions, function)
    if matches(config.include_functions, function):
        return True
    if matches([UNNAMED], function):
        return False
    if matches(config.exclude_functions, function):
        return None
    if config.restrict_modules:
        return matches(config.restrict_modules, file)
    is_excluded = matches(config.exclude_modules + USUALLY_EXCLUDED, file)
    return matches(config.include_modules, file) or not is_excluded


def arguments(frame: FrameType) -> str:
    # An object may have no text before its constructor has run.
    with contextlib.suppress(Exception):
        return inspect.formatargvalues(*inspect.getargvalues(frame))
    return "(...)"


def label(name: str, frame: FrameType) -> bytes:
    line = f":{frame.f_lineno}" if config.include_line else ""
    if not config.include_filename:
        return encoded(name + line)
    path = frame.f_code.co_filename
    return encoded(
        f"[{name}][{path if config.full_filepath else os.path.basename(path)}{line}]"
    )


class Follower:
    """The profile function of one thread."""

    def __init__(self) -> None:
        self.begin = library().gable_python_call
        self.end = library().gable_python_return
        self.choices: dict[tuple[str, CodeType], bool | None] = {}
        # For each open call, whether it is recorded.
        self.calls: list[bool | None] = []
        self.pauses = 0

    def __call__(self, frame: FrameType, event: str, function: Any) -> None:
        if event == "call":
            self.enter(frame.f_code.co_name, frame, config.include_args)
        elif event != "return" and not config.trace_c:
            return
        elif event == "c_call":
            self.enter(function.__name__, frame, False)
        elif self.calls and self.calls.pop():
            self.end()

    def enter(self, name: str, frame: FrameType, with_arguments: bool) -> None:
        choice = None
        if self.pauses:
            choice = False
        elif not self.calls or self.calls[-1] is not None:
            key = (name, frame.f_code)
            if key not in self.choices:
                self.choices[key] = choose(name, frame.f_code.co_filename)
            choice = self.choices[key]
        self.calls.append(choice)
        if choice:
            self.begin(
                label(name + arguments(frame) if with_arguments else name, frame)
            )


def follow_new_thread(frame: FrameType, event: str, function: Any) -> None:
    follower = Follower()
    sys.setprofile(follower)
    follower(frame, event, function)


class Block:
    """Goes around a `with` block or, as a decorator, around each call of a function."""

    def __new__(cls, function: Callable[..., Any] | None = None) -> Any:
        block = super().__new__(cls)
        return block if function is None else block(function)

    def __enter__(self) -> None:
        raise NotImplementedError

    def __exit__(self, *_: object) -> None:
        raise NotImplementedError

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def wrapper(*arguments: Any, **keywords: Any) -> Any:
            with self:
                return function(*arguments, **keywords)

        return wrapper


class Depth(threading.local):
    """How many blocks of `Profiler` a thread is in."""

    value = 0
    is_outermost_own = False


depth = Depth()


class Profiler(Block):
    """Records the calls inside it, and those of the threads that start meanwhile."""

    def __enter__(self) -> None:
        depth.value += 1
        if depth.value == 1:
            depth.is_outermost_own = not isinstance(sys.getprofile(), Follower)
            if depth.is_outermost_own:
                threading.setprofile(follow_new_thread)
                sys.setprofile(Follower())

    def __exit__(self, *_: object) -> None:
        depth.value -= 1
        if depth.value == 0 and depth.is_outermost_own:
            sys.setprofile(None)
            threading.setprofile(None)


class FakeProfiler(Block):
    """Records none of the calls inside it."""

    def __enter__(self) -> None:
        if isinstance(follower := sys.getprofile(), Follower):
            follower.pauses += 1

    def __exit__(self, *_: object) -> None:
        if isinstance(follower := sys.getprofile(), Follower):
            follower.pauses = max(follower.pauses - 1, 0)
