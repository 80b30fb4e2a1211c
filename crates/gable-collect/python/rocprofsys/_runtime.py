"""gable's runtime, which a launcher has loaded or `gable shims` has put beside this package."""

import atexit
import ctypes
import functools
import os
import sys
from pathlib import Path


@functools.cache
def library() -> ctypes.CDLL:
    found = ctypes.PyDLL(None)
    if hasattr(found, "gable_python_begin"):
        return found
    found = ctypes.PyDLL(str(Path(__file__).resolve().parents[3] / "librocprof-sys.so"))
    found.gable_python_begin(os.fsencode(Path(sys.argv[0]).name))
    atexit.register(found.gable_python_finish)
    return found


def encoded(name: str) -> bytes:
    return name.encode(errors="backslashreplace")
