"""Scans a project: each file alone, then the modules together."""

import json
import re
from collections import defaultdict
from pathlib import Path

from shim.migrate import commands, redis_keys, requirements, settings
from shim.migrate.findings import File, Finding, Module, Status, TaskDefinition
from shim.migrate.order import is_test
from shim.migrate.references import COMPAT
from shim.migrate.source import read_module

_DEPLOYMENT_SUFFIXES = {
    *("", ".bash", ".bat", ".cfg", ".conf", ".config", ".dockerfile", ".env", ".hcl", ".ini", ".j2", ".json"),
    *(".mk", ".nomad", ".ps1", ".service", ".sh", ".template", ".tf", ".toml", ".tpl", ".yaml", ".yml"),
}
_DEPLOYMENT_NAMES = ("dockerfile", "containerfile", "procfile", ".env")
_PROSE_NAMES = ("authors", "change", "history", "licen", "news", "readme")
_LARGEST_DEPLOYMENT_FILE = 1_000_000  # Anything larger is data.
_CALL_ALIAS = f"Call `{COMPAT}.alias()`"
_COMMENT = re.compile(r"(^[ \t]*[#;]|[ \t]#).*", re.MULTILINE)


def is_worth_reading(file: Path) -> bool:
    name = file.name.lower()
    if file.suffix == ".py" or requirements.lists_requirements(file) or name.startswith(_DEPLOYMENT_NAMES):
        return True
    return file.suffix.lower() in _DEPLOYMENT_SUFFIXES and not name.startswith(_PROSE_NAMES)


def read_file(file: Path, top: Path) -> File | None:
    """None if it has nothing to do with Celery. `top` is the folder being scanned."""
    try:
        found = (
            read_module(file, top) if file.suffix == ".py" and file.name != "setup.py" else _read_text(file)
        )
    except OSError as error:
        cause = f"It cannot be read: {error.strerror}."
        return File(file, [Finding(1, Status.ATTENTION, cause, "Make it readable, and scan again.")])
    if found:
        found.findings = sorted(set(found.findings))
    return found


def _read_text(file: Path) -> File | None:
    if file.stat().st_size > _LARGEST_DEPLOYMENT_FILE:
        return None
    data = file.read_bytes()
    text = _COMMENT.sub("", "\n".join(data.decode(json.detect_encoding(data), "replace").splitlines()))
    lists_packages = requirements.lists_requirements(file)
    findings = list(requirements.check_text(text, file)) if lists_packages else []
    if "celery" in text.lower() and "\0" not in text:
        findings += commands.check_text(text, needs_a_flag=lists_packages)
        findings += [*settings.check_text(text), *redis_keys.check_text(text)]
    return File(file, findings) if findings else None


def heed_alias(files: list[File]) -> None:
    """An add-on's one step is only a note once it is taken. If it comes too late, start-up says so."""
    callers = (file for file in files if isinstance(file, Module) and file.calls_alias)
    if caller := next((module for module in callers if not is_test(module)), None):
        done = f"None: {caller.path} calls `{COMPAT}.alias()`."
        for file in files:
            file.findings = [
                found._replace(status=Status.READY, fix=done) if found.fix.startswith(_CALL_ALIAS) else found
                for found in file.findings
            ]


def find_clashes(modules: list[Module]) -> None:
    """Celery lets the first task with a name win, silently. shim raises when it meets the second."""
    owners: dict[str, list[tuple[Module, TaskDefinition]]] = defaultdict(list)
    for module in modules:
        for task in module.tasks:
            owners[task.name].append((module, task))
    for name, rivals in owners.items():
        for at, (module, task) in enumerate(rivals):
            # The first rivals tell the story; a name that hundreds of tests reuse needs no more.
            others = [*rivals[:at][:5], *rivals[at + 1 : at + 6]]
            clashes = [(_clash(module, task, *other), *other) for other in others]
            if worst := max(clashes, key=lambda clash: clash[0].rank, default=None):
                status, other_module, other_task = worst
                if status is not Status.READY:
                    cause = f"The task name `{name}` is also taken at {other_module.path}:{other_task.line}."
                    fix = "Rename one" if status is Status.BLOCKED else "If one app loads both, rename one"
                    module.findings.append(
                        Finding(task.line, status, cause, f"{fix}: shim refuses the second.")
                    )
                    module.findings.sort()


def _clash(module: Module, task: TaskDefinition, other_module: Module, other: TaskDefinition) -> Status:
    if task.certain and other.certain and module.root == other_module.root:
        return Status.BLOCKED
    return Status.ATTENTION if task.explicit or other.explicit else Status.READY
