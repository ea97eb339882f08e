"""What a sender must know of a task to treat a call as the task's own code would. Workers publish it."""

import json
from collections.abc import Mapping, Sequence
from typing import NamedTuple


class Profile(NamedTuple):
    positional: Sequence[str] = ()
    """The names of the parameters that a call may give by position."""
    defaults: Mapping[str, str] = {}
    """For each parameter, a digest of its default."""
    is_decorated: bool = False
    """A decorator may supply the first arguments."""
    required: int = 0
    """How many of the positional parameters have no default."""
    is_keyed: bool = False
    key: str = ""
    """The key's parameter, if it is one."""
    default_key: str = ""
    is_key_converted: bool = False
    is_ordered: bool = False
    is_unique: bool = False
    debounce: float | None = None
    max_wait: float | None = None

    def encode(self) -> str:
        fields = {name: value for name, value in self._asdict().items() if value}
        return json.dumps(fields, separators=(",", ":")) if fields else ""

    @classmethod
    def decode(cls, text: bytes) -> "Profile":
        """A newer worker may publish more fields."""
        fields = json.loads(text or b"{}")
        return cls(**{name: value for name, value in fields.items() if name in cls._fields})


NO_PROFILE = Profile()
