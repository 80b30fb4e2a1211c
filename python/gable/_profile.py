"""Recording a part of this process's run."""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import functools
import itertools
import json
import os
import shutil
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator

from ._command import Error, executable, output_of
from ._recording import Recording

PR_SET_PTRACER = 0x59616D61
# What gable's line begins with, once it records.
BEGUN = "Recording process"

numbers = itertools.count(1)


def remove_from(pid: int, directory: str) -> None:
    if os.getpid() == pid:
        shutil.rmtree(directory, ignore_errors=True)


@functools.cache
def load_runtime() -> Callable[[bytes], None]:
    """Gives the function that has the runtime follow CUDA, and the PyTorch of a path."""
    if "GABLE_RECORDING" in os.environ:
        return lambda _: None
    directory = tempfile.mkdtemp(prefix="gable-")
    atexit.register(remove_from, os.getpid(), directory)
    standby = json.loads(output_of("--standby", directory, sys.executable))

    def adopt(extension: bytes) -> None:
        # Programs that this one starts later must not inherit the variables.
        added = {k: v for k, v in standby["environment"].items() if k not in os.environ}
        os.environ.update(added)
        try:
            runtime = ctypes.PyDLL(standby["runtime"])
            runtime.gable_adopt(extension, ctypes.c_bool(standby["has_cuda"]))
        finally:
            for name in added:
                del os.environ[name]

    return adopt


def allow_tracer(pid: int) -> None:
    """Where Yama is on, a child may not look into its parent without this."""
    ctypes.CDLL(None).prctl(PR_SET_PTRACER, ctypes.c_ulong(pid), 0, 0, 0)


def wait_for_gpu() -> None:
    cuda = sys.modules.get("torch.cuda")
    if cuda is not None and cuda.is_initialized():
        cuda.synchronize()


@contextlib.contextmanager
def profile(
    directory: str | os.PathLike[str] | None = None, *, overwrite: bool = False
) -> Iterator[Recording]:
    """Records the stacks, operators and GPU work of a block. Read the result after it."""
    if directory is None:
        directory = f"traces/python-{os.getpid()}-{next(numbers)}"
    recording = Recording(directory)
    extension = getattr(sys.modules.get("torch._C"), "__file__", "")
    load_runtime()(os.fsencode(extension))
    command = [executable(), "sample", "--pid", str(os.getpid()), "--clock", "wall"]
    command += ["-d", str(recording.path)] + ["--overwrite"] * overwrite
    wait_for_gpu()
    allow_tracer(os.getpid())
    # In a session of its own, a notebook's interrupt does not end the recording.
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, encoding="utf-8", start_new_session=True
    ) as gable:
        assert gable.stderr
        said = list(itertools.takewhile(lambda it: BEGUN not in it, gable.stderr))
        if any(line.startswith("error: ") for line in said):
            allow_tracer(0)
            raise Error("".join(said).strip().removeprefix("error: "))
        try:
            yield recording
            wait_for_gpu()
        finally:
            gable.terminate()
            said += gable.stderr
            allow_tracer(0)
    if gable.returncode != 0:
        raise Error("".join(said).strip().removeprefix("error: "))
    for line in said:
        if line.startswith("warning: "):
            warnings.warn(line.strip().removeprefix("warning: "), stacklevel=3)
