"""Writes compatibility.md from the table in shim/interop/support."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from shim.interop.support.addons import ADDONS
from shim.interop.support.commands import COMMANDS, FLAGS, REMOTE_COMMANDS
from shim.interop.support.entry import Entry, Rows, Verdict
from shim.interop.support.members import ABSENT_MEMBERS
from shim.interop.support.names import MODULES, NAMES
from shim.interop.support.options import CALL_OPTIONS, TASK_OPTIONS
from shim.interop.support.settings import SETTINGS, TRANSPORT_OPTIONS

PAGE = Path(__file__).with_name("compatibility.md")
_INTRODUCTION = """\
# Compatibility with Celery 5.7

<!-- Made from shim/interop/support by `python docs/make_compatibility.py`. -->

This page says whether each of Celery's settings, options, commands, flags and public names works on shim.
[`shim scan`](scan-and-swap.md) looks up the ones that your code uses. To import a name, replace `celery`
with `shim.compat`: `celery.result.AsyncResult` is `shim.compat.result.AsyncResult`.

| Verdict | Meaning |
|---|---|
| works | It behaves as in Celery, apart from the [listed differences](differences.md). |
| cannot matter | shim accepts it, but has nothing for it to act on. |
| refused | Using it raises an error that says what to do. If the row names values, only those are refused. |

Old upper-case setting names have the verdict of their current names. shim keeps settings and options that
Celery does not know, as Celery does.

To test in code for a refused name, use `hasattr`, which returns False. For a refused module, import it and
catch `ImportError`, because `importlib.util.find_spec` still finds it.
"""


def render() -> str:
    sections = {
        "Settings": _table(SETTINGS),
        "Transport options": ["The keys of `broker_transport_options`.", "", *_table(TRANSPORT_OPTIONS)],
        "Task options": _table(TASK_OPTIONS),
        "Call options": ["For `apply_async`, `send_task` and `retry`.", "", *_table(CALL_OPTIONS)],
        "Commands": _table(COMMANDS),
        "Flags": _flags(),
        "Remote commands": ["For `inspect` and `control`.", "", *_table(REMOTE_COMMANDS)],
        "Add-ons": _table(ADDONS),
        "Refused modules": _table(
            {name: row for name, row in MODULES.items() if row.verdict is Verdict.REFUSED}
        ),
        "Names": _names(),
        "Methods and parameters": _members(),
    }
    contents = " · ".join(f"[{title}](#{title.lower().replace(' ', '-')})" for title in sections)
    body = "".join(f"\n## {title}\n\n" + "\n".join(lines).strip() + "\n" for title, lines in sections.items())
    return f"{_INTRODUCTION}\n{contents}\n{body}"


def _code(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _table(rows: Rows) -> Iterator[str]:
    """Rows that say the same share a line, and refusals come first. Each family of settings has its own."""
    groups: dict[tuple[Entry, str], list[str]] = defaultdict(list)
    for name, entry in rows.items():
        family = name.partition("_")[0] if rows is SETTINGS and entry == Entry(Verdict.WORKS) else ""
        groups[entry, family if sum(other.startswith(family) for other in rows) > 1 else ""].append(name)
    yield "| Name | Verdict | Why, and what to do |"
    yield "|---|---|---|"
    for (entry, _), names in sorted(
        groups.items(), key=lambda group: -list(Verdict).index(group[0][0].verdict)
    ):
        verdict = f"{entry.verdict} {entry.when.words}" if entry.when else entry.verdict
        yield f"| {_code(names)} | {verdict} | {f'{entry.why} {entry.fix}'.strip()} |"


def _flags() -> Iterator[str]:
    for command, rows in FLAGS.items():
        if rows:
            yield from (
                f"### `shim {command}`" if command else "### Before the command",
                "",
                *_table(rows),
                "",
            )


def _names() -> Iterator[str]:
    reasons = dict.fromkeys(entry for entry in NAMES.values() if entry.verdict is not Verdict.WORKS)
    numbers = {entry: number for number, entry in enumerate(reasons, 1)}
    by_module: dict[str, dict[Entry, list[str]]] = defaultdict(lambda: defaultdict(list))
    for path, entry in NAMES.items():
        module, _, name = path.rpartition(".")
        by_module[module][entry].append(name)

    yield from ("The numbers in the last column are these reasons:", "")
    yield from (
        f"{number}. {entry.verdict.capitalize()}. {entry.why} {entry.fix}".strip()
        for entry, number in numbers.items()
    )
    yield from ("", "| Module | Works | Others |", "|---|---|---|")
    for module, groups in sorted(by_module.items()):
        working = [name for entry, names in groups.items() if entry not in numbers for name in names]
        others = "; ".join(
            f"{_code(names)} ({numbers[entry]})" for entry, names in groups.items() if entry in numbers
        )
        yield f"| `{f'celery.{module}'.rstrip('.')}` | {_code(working)} | {others} |"


def _members() -> Iterator[str]:
    yield "A name that works has Celery's public methods and parameters, except the ones below. They serve"
    yield "Celery's internals. shim never calls your override of one, so `shim scan` reports it."
    yield from ("", "| Of | Absent |", "|---|---|")
    for owner, members in ABSENT_MEMBERS.items():
        yield f"| `celery.{owner}` | {_code(members.split())} |"


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
