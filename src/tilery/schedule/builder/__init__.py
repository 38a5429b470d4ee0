"""Schedules written in Python. Each call adds an op of the transform dialect."""

from tilery.schedule.builder.handle import Handle
from tilery.schedule.builder.schedule import Schedule

__all__ = ["Handle", "Schedule"]
