"""Regions of the program's own, and pauses."""

from contextlib import ContextDecorator

from ._runtime import encoded, library


def start_trace() -> None:
    library().rocprofsys_user_start_trace()


def stop_trace() -> None:
    library().rocprofsys_user_stop_trace()


def start_thread_trace() -> None:
    library().rocprofsys_user_start_thread_trace()


def stop_thread_trace() -> None:
    library().rocprofsys_user_stop_thread_trace()


def push_region(name: str) -> None:
    library().rocprofsys_user_push_region(encoded(name))


def pop_region(name: str) -> None:
    library().rocprofsys_user_pop_region(encoded(name))


class Region(ContextDecorator):
    """A region around a block, or around each call of a function."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __enter__(self) -> None:
        push_region(self.name)

    def __exit__(self, *_: object) -> None:
        pop_region(self.name)


region = Region
