"""Sending to the queue and reading it: apps, operations, effects and stored values."""

from shim.core.api import chores, cron, profiles
from shim.core.api.app import App, Location
from shim.core.api.chores import Chore
from shim.core.api.context import CURRENT, TaskContext
from shim.core.api.guest import Guest
from shim.core.api.job import Job, Status
from shim.core.api.keys import KeyReader, as_text, stored_key
from shim.core.api.lanes import Lanes
from shim.core.api.middleware import Middleware, Outgoing
from shim.core.api.options import KEEP_RESULT, CallOptions, LimitOptions, OnceOptions, Options, TaskOptions
from shim.core.api.task import SENT_OPTIONS, AsyncTask, SyncTask, Task
from shim.core.api.task_names import NameGuard, Origin
from shim.core.api.workflow import (
    GATHER,
    Call,
    Gather,
    Step,
    app_of,
    converter,
    may_join,
    only_idempotency,
    require_call,
    several,
)
from shim.core.durations import Duration, seconds
from shim.core.loops import is_loop_running
from shim.core.model import distribution, effects, line_key, masking, outcome, selection
from shim.core.model.delivery import CHECKPOINT, Delivery, Fate
from shim.core.model.distribution import Distribution
from shim.core.model.effects import (
    HIGHEST,
    LOWEST,
    Add,
    Arrive,
    Close,
    Effect,
    Envelope,
    Grow,
    Idempotency,
    Once,
    Open,
    Put,
    Rename,
    Result,
    SaveEnding,
    Share,
    StopSharing,
    Swap,
    Write,
    annex,
    check_text,
    unprotect,
)
from shim.core.model.outcome import Outcome
from shim.core.model.profile import NO_PROFILE, Profile
from shim.core.model.retention import Retention, suggests_verdict
from shim.core.model.rule import NO_RULE, Rate, Rule
from shim.core.model.selection import Selection
from shim.core.model.stored_put import StoredPut
from shim.core.ops import (
    dead_letters,
    fleet,
    history,
    lines,
    queries,
    search,
    tables,
    topics,
    transfer,
    transitions,
)
from shim.core.ops.dead_letters import DeadLetter
from shim.core.ops.fleet import roster
from shim.core.ops.history import Entry, Times, Totals
from shim.core.ops.queries import QueueSize
from shim.core.ops.search import BarrierState, Match, Place, TextFilter, find_attempts, find_jobs
from shim.core.ops.transitions import BATCH, MARK_LIFE, Joins
from shim.core.payload import abridged, annotations, codec, described, results
from shim.core.payload.annotations import as_written
from shim.core.payload.arguments import Parameters
from shim.core.payload.codec import new_packer
from shim.core.payload.progress import Progress
from shim.core.payload.repeats import check_repeats
from shim.core.redis.reconnect import log_outage, patiently, run_patiently
from shim.core.redis.store import Steps, Store

__all__ = [
    "BATCH",
    "CHECKPOINT",
    "CURRENT",
    "GATHER",
    "HIGHEST",
    "KEEP_RESULT",
    "LOWEST",
    "MARK_LIFE",
    "NO_PROFILE",
    "NO_RULE",
    "SENT_OPTIONS",
    "Add",
    "App",
    "Arrive",
    "AsyncTask",
    "BarrierState",
    "Call",
    "CallOptions",
    "Chore",
    "Close",
    "DeadLetter",
    "Delivery",
    "Distribution",
    "Duration",
    "Effect",
    "Entry",
    "Envelope",
    "Fate",
    "Gather",
    "Grow",
    "Guest",
    "Idempotency",
    "Job",
    "Joins",
    "KeyReader",
    "Lanes",
    "LimitOptions",
    "Location",
    "Match",
    "Middleware",
    "NameGuard",
    "Once",
    "OnceOptions",
    "Open",
    "Options",
    "Origin",
    "Outcome",
    "Outgoing",
    "Parameters",
    "Place",
    "Profile",
    "Progress",
    "Put",
    "QueueSize",
    "Rate",
    "Rename",
    "Result",
    "Retention",
    "Rule",
    "SaveEnding",
    "Selection",
    "Share",
    "Status",
    "Step",
    "Steps",
    "StopSharing",
    "Store",
    "StoredPut",
    "Swap",
    "SyncTask",
    "Task",
    "TaskContext",
    "TaskOptions",
    "TextFilter",
    "Times",
    "Totals",
    "Write",
    "abridged",
    "annex",
    "annotations",
    "app_of",
    "as_text",
    "as_written",
    "check_repeats",
    "check_text",
    "chores",
    "codec",
    "converter",
    "cron",
    "dead_letters",
    "described",
    "distribution",
    "effects",
    "find_attempts",
    "find_jobs",
    "fleet",
    "history",
    "is_loop_running",
    "line_key",
    "lines",
    "log_outage",
    "masking",
    "may_join",
    "new_packer",
    "only_idempotency",
    "outcome",
    "patiently",
    "profiles",
    "queries",
    "require_call",
    "results",
    "roster",
    "run_patiently",
    "search",
    "seconds",
    "selection",
    "several",
    "stored_key",
    "suggests_verdict",
    "tables",
    "topics",
    "transfer",
    "transitions",
    "unprotect",
]
