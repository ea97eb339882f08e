"""Reading one field of a crontab."""

from collections.abc import Iterable
from contextlib import suppress

from shim.compat.utils.time import weekday, yearmonth

Cronspec = int | str | Iterable[int]


class ParseException(Exception):
    """A crontab field is malformed."""


class crontab_parser:
    """Expands text such as "*/15" or "mon-fri,sun", for a field that has `max_` values from `min_` up."""

    ParseException = ParseException

    def __init__(self, max_: int = 60, min_: int = 0) -> None:
        self.max_ = max_
        self.min_ = min_
        self._values = list(range(min_, min_ + max_))

    def parse(self, spec: str) -> set[int]:
        return {value for part in spec.split(",") for value in self._expand(part.strip(), spec)}

    def _expand(self, part: str, spec: str) -> list[int]:
        span, slash, step = (piece.strip() for piece in part.partition("/"))
        if not span or span.startswith("-") or (slash and not step):
            raise ParseException(f"The crontab field {spec!r} has an empty or negative part.")
        first, dash, last = span.partition("-")
        if span == "*":
            values = self._values
        elif dash:  # It may wrap around, as "fri-mon" does.
            start = self._values.index(self._number(first))
            values = self._values[start:] + self._values[:start]
            values = values[: values.index(self._number(last)) + 1]
        elif slash:
            raise ValueError(f"In the crontab field {spec!r}, a step needs * or a range before it.")
        else:
            values = [self._number(span)]
        if slash and not (step.isdigit() and int(step)):
            raise ValueError(f"In the crontab field {spec!r}, the step must be a whole number above 0.")
        return values[:: int(step or 1)]

    def _number(self, text: str) -> int:
        for read in (int, weekday, yearmonth):
            with suppress(KeyError, ValueError):
                number = read(text.strip())
                break
        else:
            raise ValueError(f"In a crontab, {text!r} is not a number, a day or a month.")
        return self.check(number)

    def check(self, number: int) -> int:
        if number not in self._values:
            raise ValueError(f"This crontab field takes {self.min_} to {self._values[-1]}, not {number!r}.")
        return number


def expand(spec: Cronspec, max_: int, min_: int = 0) -> set[int]:
    parser = crontab_parser(max_, min_)
    if isinstance(spec, str):
        return parser.parse(spec)
    if isinstance(spec, int):
        return {parser.check(spec)}
    if not isinstance(spec, Iterable):
        raise TypeError(f"A crontab field is a number, text or a list of numbers, not {spec!r}.")
    return set(map(parser.check, spec))
