"""`schedule`: files that run `update` once a week. It writes them, and installs nothing."""

from gee_forest.study.schedule.kinds import Schedule, schedule

__all__ = ["Schedule", "schedule"]
