"""Sending to the queue and reading it: apps, operations, effects and stored values."""

from shim.core.api import cron
from shim.core.api.app import App, Location
from shim.core.api.context import CURRENT, TaskContext
from shim.core.api.lanes import Lanes
from shim.core.api.middleware import Middleware, Outgoing
from shim.core.api.options import KEEP_RESULT
from shim.core.api.task import Task
from shim.core.api.task_names import NameGuard, Origin
from shim.core.api.workflow import GATHER
from shim.core.durations import seconds
from shim.core.model import effects, masking, outcome
from shim.core.model.delivery import Delivery, Fate
from shim.core.model.effects import (
    HIGHEST,
    LOWEST,
    Add,
    Arrive,
    Close,
    Effect,
    Envelope,
    Grow,
    Once,
    Open,
    Put,
    Rename,
    Result,
    Swap,
    Write,
    annex,
    check_text,
)
from shim.core.model.limit import Limit
from shim.core.model.outcome import Outcome
from shim.core.model.retention import Retention, suggests_verdict
from shim.core.ops import dead_letters, fleet, history, queries, search, tables, topics, transfer, transitions
from shim.core.ops.dead_letters import DeadLetter
from shim.core.ops.fleet import roster
from shim.core.ops.history import Entry, Totals
from shim.core.ops.queries import QueueSize
from shim.core.ops.search import BarrierState, Match, Place, TextFilter, find_attempts, find_jobs
from shim.core.ops.transitions import BATCH, MARK_LIFE
from shim.core.payload import annotations, codec, described, results
from shim.core.payload.annotations import as_written
from shim.core.payload.codec import new_packer
from shim.core.payload.repeats import check_repeats
from shim.core.redis.reconnect import log_outage, patiently, run_patiently
from shim.core.redis.store import Steps, Store

__all__ = [
    "BATCH",
    "CURRENT",
    "GATHER",
    "HIGHEST",
    "KEEP_RESULT",
    "LOWEST",
    "MARK_LIFE",
    "Add",
    "App",
    "Arrive",
    "BarrierState",
    "Close",
    "DeadLetter",
    "Delivery",
    "Effect",
    "Entry",
    "Envelope",
    "Fate",
    "Grow",
    "Lanes",
    "Limit",
    "Location",
    "Match",
    "Middleware",
    "NameGuard",
    "Once",
    "Open",
    "Origin",
    "Outcome",
    "Outgoing",
    "Place",
    "Put",
    "QueueSize",
    "Rename",
    "Result",
    "Retention",
    "Steps",
    "Store",
    "Swap",
    "Task",
    "TaskContext",
    "TextFilter",
    "Totals",
    "Write",
    "annex",
    "annotations",
    "as_written",
    "check_repeats",
    "check_text",
    "codec",
    "cron",
    "dead_letters",
    "described",
    "effects",
    "find_attempts",
    "find_jobs",
    "fleet",
    "history",
    "log_outage",
    "masking",
    "new_packer",
    "outcome",
    "patiently",
    "queries",
    "results",
    "roster",
    "run_patiently",
    "search",
    "seconds",
    "suggests_verdict",
    "tables",
    "topics",
    "transfer",
    "transitions",
]
