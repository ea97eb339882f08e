"""An app's priority lanes."""

from collections.abc import Sequence

from shim.core.errors import ConfigError

DEFAULT_LANES = ("low", "default", "high")


class Lanes:
    """`names` run from the lowest priority to the highest."""

    def __init__(self, names: Sequence[str] = DEFAULT_LANES, default: str | None = None) -> None:
        is_list = isinstance(names, Sequence) and not isinstance(names, str)
        valid = is_list and all(isinstance(name, str) and name for name in names)
        if not valid or not 0 < len(names) <= 100 or len(set(names)) < len(names):
            raise ConfigError(f"priorities must be a list of 1 to 100 different names, not {names!r}.")
        self.names = tuple(names)
        middle = len(names) // 2
        self._steps = {name: index - middle for index, name in enumerate(names)}
        self.default = names[middle] if default is None else default
        self.priority(self.default)

    def priority(self, lane: str | None) -> int:
        """The lane's steps from the middle one. Every way to enqueue passes this check."""
        try:
            return self._steps[self.default if lane is None else lane]
        except (KeyError, TypeError):
            raise ConfigError(f"Unknown priority {lane!r}. The lanes are {', '.join(self.names)}.") from None
