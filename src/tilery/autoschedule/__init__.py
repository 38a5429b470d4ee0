"""The automatic scheduler. It decides from indexing maps, iterator types and the target alone."""

from tilery.autoschedule.listing import joined_schedule
from tilery.autoschedule.scheduler import schedule_automatically

__all__ = ["joined_schedule", "schedule_automatically"]
