"""Finds Celery's add-ons among a project's requirements."""

import re
from collections.abc import Iterator
from pathlib import Path

from shim.compat.table.addons import ADDONS, AGENTS
from shim.migrate.findings import Finding, Status, judge

_MANIFESTS = {"pipfile", "pyproject.toml", "setup.cfg", "setup.py", "environment.yml", "environment.yaml"}
_NAME = r"([A-Za-z][\w.-]*)[ \t]*(\[[\w, -]*\])?"
# A name at the start of a line, in quotes, or in a URL; followed by a version, a marker or nothing.
_REQUIREMENT = re.compile(rf"""(?:^[\s-]*|["']|egg=){_NAME}[ \t]*(?=[<>=!~;@("'\\&]|$)""")
# In a manifest, these keys hold words that are not requirements.
_METADATA = re.compile(r"\s*(name|keywords|description|packages|include|module|known[-_]\w+[-_]\w+)\s*=")
_NOT_ADDONS = ("celery", "celery-shim")


def lists_requirements(file: Path) -> bool:
    place = f"{file.parent.name}/{file.name}".lower()
    is_list = file.suffix.lower() in (".txt", ".in", ".pip")
    return file.name.lower() in _MANIFESTS or (is_list and re.search("requirements|reqs", place) is not None)


def check_text(text: str, file: Path) -> Iterator[Finding]:
    seen = set(_NOT_ADDONS)
    for number, line in enumerate(text.split("\n"), 1):
        for match in () if _METADATA.match(line) else _REQUIREMENT.finditer(line.rstrip()):
            name = re.sub(r"[-_.]+", "-", match[1]).lower()
            # A manifest also names modules and variables, so there an unknown name needs a version.
            is_certain = file.name.lower() not in _MANIFESTS or re.match(
                r"""[<>~!]|==|= *["{]?[\^~*\d]""", line[match.end() :]
            )
            if name not in seen and (name in ADDONS or (is_certain and "celery" in name)):
                seen.add(name)
                yield from _check(number, name)


def _check(line: int, name: str) -> list[Finding]:
    if name not in ADDONS:
        cause = f"The add-on {name} is not tested with shim."
        return [Finding(line, Status.ATTENTION, cause, "Run its tests, and yours, under `shim exec`.")]
    if name in AGENTS:  # The project may well keep it for its other work.
        return [Finding(line, Status.ATTENTION, f"The add-on {name}: {ADDONS[name].why}", ADDONS[name].fix)]
    return judge(line, f"The add-on {name}", ADDONS[name])
