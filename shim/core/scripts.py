"""Assembles the Lua scripts from their files."""

import functools
import hashlib
import re
from pathlib import Path

_FOLDER = Path(__file__).parent / "lua"


@functools.cache
def load(name: str) -> tuple[str, str]:
    """The script's SHA-1 and source. A file declares `-- flags:` and `-- include:` in its header."""
    main = (_FOLDER / f"{name}.lua").read_text("utf-8")
    parts: dict[str, str] = {}
    for include in ("prelude", *_declared("include", main)):
        _gather(include, parts)
    flags = ",".join(_declared("flags", main))
    source = "\n".join([f"#!lua flags={flags}" if flags else "#!lua", *parts.values(), main])
    return hashlib.sha1(source.encode(), usedforsecurity=False).hexdigest(), source


def _declared(what: str, source: str) -> list[str]:
    return " ".join(re.findall(rf"^-- {what}: (.*)$", source, re.MULTILINE)).split()


def _gather(name: str, parts: dict[str, str]) -> None:
    if name not in parts:
        source = (_FOLDER / "include" / f"{name}.lua").read_text("utf-8")
        for needed in _declared("include", source):
            _gather(needed, parts)
        parts[name] = source
