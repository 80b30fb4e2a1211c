"""gable, behind the Python interface of AMD's system profiler."""

from . import user
from .profiler import FakeProfiler, Profiler, config

profile = Profiler
noprofile = FakeProfiler

__all__ = ["FakeProfiler", "Profiler", "config", "noprofile", "profile", "user"]
