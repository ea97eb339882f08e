"""Recognises a test from one run to the next, though its name may hold a random value or a module's name."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple


class Case(NamedTuple):
    name: str
    function: str = ""
    """The cases of one parametrized test share this."""
    position: int | None = None
    """Its place among them. Without one, it is known only by its name."""

    @classmethod
    def numbered(cls, name: str) -> "Case":
        """unittest has no parameters, so libraries generate methods such as `test_add_0_value`."""
        found = re.fullmatch(r"(.*[.:]\w+?)_(\d+)_\w*", name)
        return cls(name, found[1], int(found[2])) if found else cls(name)


def pair(these: Iterable[Case], those: Iterable[Case]) -> dict[Case, Case]:
    """Each of `these` that is also among `those`, with its form there."""
    unpaired = {case.name: case for case in those}
    pairs = {}
    left: defaultdict[str, list[Case]] = defaultdict(list)
    for case in these:
        spellings = (
            case.name,
            case.name.replace("shim.compat", "celery"),
            re.sub(r"\bcelery(?=\.)(?!\.py\b)", "shim.compat", case.name),
        )
        if name := next((name for name in spellings if name in unpaired), None):
            pairs[case] = unpaired.pop(name)
        elif case.position is not None:
            left[case.function].append(case)

    right: defaultdict[str, list[Case]] = defaultdict(list)
    for case in unpaired.values():
        if case.position is not None:
            right[case.function].append(case)
    for function, cases in left.items():
        others = right[function]
        if len(cases) == len(others):
            pairs.update(zip(_in_order(cases), _in_order(others), strict=True))
        else:
            at = {other.position: other for other in others}
            pairs.update({case: at[case.position] for case in cases if case.position in at})
    return pairs


def _in_order(cases: list[Case]) -> list[Case]:
    return sorted(cases, key=lambda case: case.position or 0)
