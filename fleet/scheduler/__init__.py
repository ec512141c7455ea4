"""Who plays what, and when to give up: a pure state machine, events in and instructions out."""

from fleet.scheduler.machine import Scheduler

__all__ = ["Scheduler"]
