"""When periodic tasks run. The classes work without beat, too."""

from shim.compat.schedules.base import BaseSchedule, maybe_schedule, schedstate, schedule
from shim.compat.schedules.cron import crontab
from shim.compat.schedules.cron_fields import ParseException, crontab_parser
from shim.compat.schedules.sun import solar

__all__ = [
    "BaseSchedule",
    "ParseException",
    "crontab",
    "crontab_parser",
    "maybe_schedule",
    "schedstate",
    "schedule",
    "solar",
]
