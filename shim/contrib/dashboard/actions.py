"""What an operator can change. Each returns a sentence that says what happened."""

from shim.contrib.dashboard.confirm import confirmed
from shim.contrib.dashboard.guard import Form
from shim.contrib.monitor import letters
from shim.contrib.monitor.labels import counted, seconds_in
from shim.contrib.monitor.search import Filter, search
from shim.contrib.monitor.subject import Subject
from shim.core.errors import ConfigError


def _field(form: Form, name: str, *choices: str) -> str:
    value = form.get(name, "")
    if not value or (choices and value not in choices):
        raise ConfigError(f"The form needs {name}{': ' * bool(choices)}{' or '.join(choices)}.")
    return value


def pause(subject: Subject, form: Form) -> str:
    queue, action = _field(form, "queue"), _field(form, "action", "pause", "resume")
    subject.native.pause_sync(queue, action == "pause")
    return f"Paused {queue}. Its running jobs will finish." if action == "pause" else f"Resumed {queue}."


def abort(subject: Subject, form: Form) -> str:
    return "Aborted the job." if subject.abort(_field(form, "id")) else "The job had already ended."


def dead(subject: Subject, form: Form) -> str:
    """One letter by its id, or all that matched a search at the time `until`, when it was shown."""
    action = _field(form, "action", "replay", "discard")
    if "id" in form:
        rows = search(subject.native, Filter("dead", ids=[form["id"]])).rows
    else:
        rows = confirmed(subject, form)
    return letters.settle(subject, action, rows)[1]


def _require_migration(subject: Subject) -> None:
    if not subject.is_migrating():
        raise ConfigError("This app is not bridged to Celery, so it has no routes.")


def route(subject: Subject, form: Form) -> str:
    _require_migration(subject)
    from shim.bridge.ops import set_route

    pattern, target = _field(form, "pattern"), _field(form, "target")
    if target == "forget":
        change, where = set_route.forget(subject.celery, pattern), "has no route of its own now"
    else:
        change = set_route.apply(subject.celery, pattern, target)
        where = f"goes to {target}" if target.isalpha() else f"sends {target} to shim"
    returned = [f"{counted(change.returned, 'waiting job')} went back to Celery."] if change.returned else []
    return " ".join([f"{pattern} ({counted(change.task_count, 'task')}) {where}.", *returned, *change.notes])


def rollout(subject: Subject, form: Form) -> str:
    _require_migration(subject)
    from shim.bridge.ops.rollout import start, state

    pattern = _field(form, "pattern")
    if _field(form, "action", "start", "stop") == "stop":
        start.stop(subject.celery, pattern)
        return f"Stopped the rollout of {pattern}. Each task keeps its share."
    readers = {"steps": state.parse_steps, "min_calls": _whole_number, "hold": seconds_in}
    options = {name: read(form[name]) for name, read in readers.items() if form.get(name, "").strip()}
    started, is_resumed = start.start(subject.celery, pattern, options)
    if not started.is_running:
        return f"Nothing that matches {pattern} is left to move."
    return f"{'Resumed' if is_resumed else 'Started'} the rollout of {pattern}. The workers drive it."


def _whole_number(text: str) -> int:
    if not text.strip().isdecimal() or len(text) > 12:
        raise ConfigError(f"{text!r} is not a number of calls.")
    return int(text)
