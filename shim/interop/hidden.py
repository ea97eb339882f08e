"""What a call's sender hid. Only its `argsrepr` and `kwargsrepr` tell, by what they leave out."""

from __future__ import annotations

import traceback
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from kombu.utils.encoding import safe_repr

from shim.core.interface.queue import CURRENT, masking

if TYPE_CHECKING:
    from shim.interop.protocols import CeleryApp

_OPTIONS = ("argsrepr", "kwargsrepr")
_QUOTING = ("exception", "traceback", "result")
_UNKNOWN = "(...)"
_CONTAINERS = (list, tuple, set, frozenset, dict)
# Each value takes about this many characters besides its own.
_PUNCTUATION = 6
_USUAL_ROOM, _USUAL_LEVELS = 1024, 3


def hides(app: CeleryApp, shown: object, arguments: object) -> bool:
    """Celery's own description also leaves out what is too deep or too far in, and marks that with dots."""
    if not isinstance(shown, str) or not arguments:
        return False
    room = min(getattr(app.amqp, f"{option}_maxsize") or 2**62 for option in _OPTIONS)
    return _leaves_out(shown, arguments, room, app.conf.get("task_repr_maxlevels", 3) or 100)


def may_hide(shown: str, arguments: object) -> bool:
    """For a reader that lacks the sender's settings: whether it is not what Celery writes by default."""
    if not arguments:
        return False
    if "..." in shown and _is_long(arguments):
        # Celery uses up its room, and shows nothing after the cut.
        stops_at_the_cut = not shown.rpartition("...")[2].strip("'\")]},")
        if not (stops_at_the_cut and _USUAL_ROOM / 2 <= len(shown) <= _USUAL_ROOM * 1.25):
            return True
    return _leaves_out(shown, arguments, _USUAL_ROOM, _USUAL_LEVELS)


def _is_long(arguments: object) -> bool:
    size = 0
    for key, value in _in_order(arguments, _USUAL_LEVELS):
        size += len(key) + _PUNCTUATION + len(value if isinstance(value, str | bytes) else repr(value))
        if size >= _USUAL_ROOM:
            return True
    return False


def _leaves_out(shown: str, arguments: object, room: int, levels: int) -> bool:
    is_cut = "..." in shown
    for key, value in _in_order(arguments, levels):
        room -= len(key) + _PUNCTUATION
        if is_cut and room <= 0:
            return False
        if isinstance(value, str | bytes):
            room -= len(value) * (2 if isinstance(value, bytes) else 1)
            if is_cut and room <= 0:
                return not _starts_to_show(value, shown)
        else:
            room -= len(repr(value))
        if not _is_shown(value, shown):
            return not (is_cut and room <= 0)
    return False


def _in_order(value: object, levels: int, key: str = "") -> Iterator[tuple[str, object]]:
    """Each value with its key. A container's brackets count as None, and one that is too deep as dots."""
    if not isinstance(value, _CONTAINERS):
        yield key, value
    elif value and levels <= 0:
        yield key, ...
    else:
        yield key, None
        for item in value:
            if isinstance(value, dict):
                yield from _in_order(value[item], levels - 1, str(item))
            else:
                yield from _in_order(item, levels - 1)


def _is_shown(value: object, shown: str) -> bool:
    if value is None or isinstance(value, bool):
        return True
    if value is ...:
        return "..." in shown
    if isinstance(value, str | bytes | int | float):
        return masking.is_shown(value, shown)
    # Pickle carries objects, and pydantic's secrets mask themselves wherever they are in one.
    return masking.MASK not in repr(value) and (type(value).__name__ in shown or str(value) in shown)


def _starts_to_show(value: str | bytes, shown: str) -> bool:
    """Celery cuts a text at a word's end. A description that is long has run out of room before it."""
    if isinstance(value, bytes):
        return "b'" in shown or len(shown) > 200
    return f"'{value[:8].partition(' ')[0].partition(chr(39))[0]}" in shown or len(shown) > 200


def hidden_values(
    app: CeleryApp, headers: Mapping[str, Any], args: object, kwargs: object, embed: object = None
) -> frozenset[str] | None:
    """None if neither the call nor a later step that it carries hides anything."""
    found = None
    for options, *arguments in ((headers, args, kwargs), *_signatures(embed)):
        for option, given in zip(_OPTIONS, arguments, strict=True):
            if hides(app, options.get(option), given):
                found = masking.unshown(given, options[option]).union(found or ())
    return found


def _signatures(value: object) -> Iterator[tuple[Mapping[str, Any], object, object]]:
    """The options and arguments of each, however deep in a workflow."""
    pending, seen = [value], set()
    while pending:
        value = pending.pop()
        if isinstance(value, dict | list | tuple) and id(value) not in seen:
            seen.add(id(value))
            pending += value.values() if isinstance(value, dict) else value
            if isinstance(value, dict) and isinstance(options := value.get("options"), dict):
                yield options, value.get("args"), value.get("kwargs")


def options_of_retry(app: CeleryApp, request: Any, args: object, kwargs: object) -> dict[str, str]:
    """Celery describes a retry anew, which shows all that was hidden. `args` is None if it stays the same."""
    fields = {option: getattr(request, option, None) for option in _OPTIONS}
    hiding = [hides(app, *each) for each in zip(fields.values(), (request.args, request.kwargs), strict=True)]
    if not any(hiding):
        return {}
    # What was hidden may have moved from one to the other.
    return {
        option: _UNKNOWN if shown is None or (changed and not is_hiding) else shown
        for (option, shown), is_hiding, changed in zip(fields.items(), hiding, (args, kwargs), strict=True)
    }


def quoted_by(error: BaseException) -> list[str]:
    """The running call's hidden values that are in the error, for whoever reports it after the call."""
    attempt = CURRENT.get()
    if not (values := getattr(attempt, "hidden", None)):
        return []
    text = "".join(traceback.format_exception(error)) + safe_repr(error)
    return [value for value in values if value in text]


def masked_event(kind: str, fields: dict[str, Any]) -> dict[str, Any]:
    """The fields of an event. One about the running call may quote its arguments."""
    if not kind.startswith("task-"):
        return fields
    attempt, masked = CURRENT.get(), dict(fields)
    for name in ("args", "kwargs", *_QUOTING):
        if isinstance(text := fields.get(name), str):
            masked[name] = attempt.mask(text) if attempt and name in _QUOTING else masking.mask(text)
    return masked


def out_of_retries(
    name: str, request_id: str | None, options: Mapping[str, Any], args: object, kwargs: object
) -> str:
    """This text is stored as the result, and error trackers group by it, so it is Celery's."""
    args, kwargs = options.get("argsrepr") or args, options.get("kwargsrepr") or kwargs
    return masking.mask(f"Can't retry {name}[{request_id}] args:{args} kwargs:{kwargs}")
