"""Assembles the Lua scripts from their files, since Redis has no `require`.

A file's header may declare `flags` for Redis, the files of `lib` to `include`, and those to `defer`.
Redis runs a script from its first line at every call, so each definition costs time whether it is used or
not. Deferring avoids some of that, and a script that first includes a shortcut avoids nearly all of it for a
plain job. `benchmarks/scripts.py` measures both.
"""

import functools
import hashlib
import re
from pathlib import Path
from typing import NamedTuple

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


class Lua(NamedTuple):
    sha: str
    source: str


@functools.cache
def paths() -> dict[str, Path]:
    """Each script's file, by its name."""
    return {path.stem: path for kind in ("transitions", "reads") for path in (_FOLDER / kind).glob("*.lua")}


@functools.cache
def _files() -> dict[Path, str]:
    """All are read at once, since a deploy may replace or delete them under a running process."""
    return {path: path.read_text("utf-8") for path in _FOLDER.glob("*/*.lua")}


@functools.cache
def load(name: str) -> Lua:
    main = _files()[paths()[name]]
    included = _gather(["prelude", *_declared("include", main)], {})
    everything = _gather(_declared("defer", "\n".join([*included.values(), main])), dict(included))
    deferred = _defer("\n".join(source for file, source in everything.items() if file not in included))
    flags = ",".join(_declared("flags", main))
    header = f"#!lua flags={flags}" if flags else "#!lua"
    source = _inline("\n".join([header, *included.values(), deferred, main]))
    return Lua(hashlib.sha1(source.encode(), usedforsecurity=False).hexdigest(), source)


def _declared(what: str, source: str) -> list[str]:
    return " ".join(re.findall(rf"^-- {what}: (.*)$", source, re.MULTILINE)).split()


def _gather(names: list[str], sources: dict[str, str]) -> dict[str, str]:
    """Add these files of `lib`, each after those that it includes."""
    for name in names:
        if name not in sources:
            source = _files()[_FOLDER / "lib" / f"{name}.lua"]
            _gather(_declared("include", source), sources)
            sources[name] = source
    return sources


def _defer(sources: str) -> str:
    """Wrap files in `deferred()`, which runs them when first called and gives a table of their functions."""
    names = re.findall(r"(?m)^local function (\w+)", sources)
    return _DEFERRED.format(sources=sources, functions=", ".join(f"{name} = {name}" for name in names))


def _inline(source: str) -> str:
    """Replace each `local NAME = value` by its value wherever it is used, outside strings and comments.

    A script then builds only the keys that it uses, and `deferred()` stays within Lua's limit of 60 captured
    variables. A constant can be used before the file that declares it, as the shortcuts do.
    """
    values = dict(_CONSTANT.findall(source))
    return re.sub(
        r"--.*|'[^'\n]*'|\b[A-Z_]+\b",
        lambda word: f"({values[word[0]]})" if word[0] in values else word[0],
        _CONSTANT.sub("", source),
    )
