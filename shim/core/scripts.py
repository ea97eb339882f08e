"""Assembles the Lua scripts from their files.

Redis runs a script from its first line at every call, so each definition costs time whether it is used or
not. Hence constants are written in place, and a file named by `-- defer:` is defined only when first
reached through `deferred()`, which gives a table of those files' functions.
"""

import functools
import hashlib
import re
from pathlib import Path

_FOLDER = Path(__file__).parent / "lua"
_CONSTANT = re.compile(r"^local ([A-Z_]+) = ((?:(?! -- ).)*).*$", re.MULTILINE)
_DEFERRED = """\
local defined
function deferred()
if defined then return defined end
{sources}
defined = {{{functions}}}
return defined
end"""


@functools.cache
def load(name: str) -> tuple[str, str]:
    """The script's SHA-1 and source. A file's header may declare `flags`, `include` and `defer`."""
    main = (_FOLDER / f"{name}.lua").read_text("utf-8")
    parts: dict[str, str] = {}
    for include in ("prelude", *_declared("include", main)):
        _gather(include, parts)
    at_once = list(parts.values())
    for include in _declared("defer", "\n".join([*at_once, main])):
        _gather(include, parts)
    sources = "\n".join(list(parts.values())[len(at_once) :])
    functions = ", ".join(f"{name} = {name}" for name in re.findall(r"(?m)^local function (\w+)", sources))
    deferred = _DEFERRED.format(sources=sources, functions=functions)
    flags = ",".join(_declared("flags", main))
    source = _inline("\n".join([f"#!lua flags={flags}" if flags else "#!lua", *at_once, deferred, main]))
    return hashlib.sha1(source.encode(), usedforsecurity=False).hexdigest(), source


def _declared(what: str, source: str) -> list[str]:
    return " ".join(re.findall(rf"^-- {what}: (.*)$", source, re.MULTILINE)).split()


def _gather(name: str, parts: dict[str, str]) -> None:
    if name not in parts:
        source = (_FOLDER / "include" / f"{name}.lua").read_text("utf-8")
        for needed in _declared("include", source):
            _gather(needed, parts)
        parts[name] = source


def _inline(source: str) -> str:
    """Replace each `local NAME = value` by its value wherever it is used, outside strings and comments."""
    values = dict(_CONSTANT.findall(source))
    return re.sub(
        r"--.*|'[^'\n]*'|\b[A-Z_]+\b",
        lambda word: f"({values[word[0]]})" if word[0] in values else word[0],
        _CONSTANT.sub("", source),
    )
