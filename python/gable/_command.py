"""Running the program `gable`."""

from __future__ import annotations

import os
import shutil
import subprocess
import sysconfig


class Error(Exception):
    """gable could not do what was asked. The message is gable's own."""


def executable() -> str:
    """The one that was installed with this package, or else the one on the PATH."""
    user_scripts = sysconfig.get_path("scripts", "posix_user")
    directories = [sysconfig.get_path("scripts"), user_scripts, *os.get_exec_path()]
    found = shutil.which("gable", path=os.pathsep.join(directories))
    if found is None:
        raise Error("the program `gable` is not on the PATH; install its wheel")
    return found


def output_of(*arguments: str) -> str:
    done = subprocess.run(
        [executable(), *arguments],
        capture_output=True,
        encoding="utf-8",
        errors="surrogateescape",
        check=False,
    )
    if done.returncode != 0:
        raise Error(done.stderr.strip().removeprefix("error: "))
    return done.stdout
