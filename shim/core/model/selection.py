r"""Which queues a worker serves, as a list of entries. `lua/lib/selections.lua` reads the same.

An entry is a name, or a pattern in which `*` stands for any text. `\*` is a real star.
An exclusion takes queues away from the patterns, and never from the names.
"""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from glob import escape

_EXCLUDED = " not "  # The names that a worker is given are stripped, so none starts like this.
_WILDCARD = re.compile(r"(?<!\\)\*")


def exact(name: str) -> str:
    """The entry that stands for this queue alone."""
    return name.replace("*", r"\*")


def exclusion(entry: str) -> str:
    return _EXCLUDED + entry


def is_pattern(entry: str) -> bool:
    return bool(_WILDCARD.search(entry))


def fits(entry: str, queue: str) -> bool:
    return fnmatchcase(queue, "*".join(escape(plain(part)) for part in _WILDCARD.split(entry)))


def plain(text: str) -> str:
    return text.replace(r"\*", "*")


class Selection:
    def __init__(self, entries: Iterable[str]) -> None:
        self.names: dict[str, None] = {}
        self.patterns: list[str] = []
        self.excluded: list[str] = []
        for entry in entries:
            if entry.startswith(_EXCLUDED):
                self.excluded.append(entry.removeprefix(_EXCLUDED))
            elif is_pattern(entry):
                self.patterns.append(entry)
            else:
                self.names[plain(entry)] = None

    def __contains__(self, queue: str) -> bool:
        return queue in self.names or (
            any(fits(entry, queue) for entry in self.patterns)
            and not any(fits(entry, queue) for entry in self.excluded)
        )

    def among(self, known: Iterable[str]) -> list[str]:
        """Its names, and those of the known queues that its patterns match."""
        matched = (queue for queue in known if queue in self) if self.patterns else ()
        return list(dict.fromkeys([*self.names, *matched]))
