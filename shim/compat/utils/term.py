"""Coloured text for terminals."""

from collections.abc import Callable
from functools import partial

_COLORS = ("black", "red", "green", "yellow", "blue", "magenta", "cyan", "white")
_CODES = {
    **{color: f"1;{30 + number}" for number, color in enumerate(_COLORS)},
    **{f"i{color}": f"1;{40 + number}" for number, color in enumerate(_COLORS)},
    "reset": "0",
    "bold": "1",
    "bright": "1",
    "underline": "4",
    "blink": "5",
    "reverse": "7",
}


class colored:
    """Has a method for each colour and style: `colored().red("no")`."""

    def __init__(self, enabled: bool = True) -> None:
        self.enabled = enabled

    def _paint(self, code: str, *parts: object) -> str:
        text = "".join(map(str, parts))
        return f"\033[{code}m{text}\033[0m" if self.enabled else text

    def __getattr__(self, style: str) -> Callable[..., str]:
        if style not in _CODES:
            raise AttributeError(style)
        return partial(self._paint, _CODES[style])
