"""The automatic scheduler. It decides from indexing maps, iterator types and the target alone."""

from tilery.autoschedule.listing import joined_schedule
from tilery.autoschedule.scheduler import schedule_automatically
from tilery.autoschedule.script import Script

__all__ = ["Script", "joined_schedule", "schedule_automatically"]
