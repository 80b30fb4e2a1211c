"""Profile a part of a script or a notebook, and read what gable has recorded."""

from ._command import Error
from ._profile import profile
from ._recording import Recording, Row, open

__all__ = ["Error", "Recording", "Row", "open", "profile"]
