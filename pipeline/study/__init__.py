"""A study: its validated description, its points, and the files that it comes from."""

from .loading import StudySource, load_study
from .specification import Study

__all__ = ["Study", "StudySource", "load_study"]
