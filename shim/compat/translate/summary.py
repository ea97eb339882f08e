"""What the history keeps of a call. Never its body: `argsrepr` exists to keep secrets out of such places."""

from collections.abc import Mapping
from typing import Any


def summary(headers: Mapping[str, Any], longest: int = 160) -> tuple[str, str, str, str]:
    """The arguments and keyword arguments as the sender showed them, the root's id and the parent's."""
    get = headers.get
    parent = get("parent_id")
    return (
        str(get("argsrepr"))[:longest],
        str(get("kwargsrepr"))[:longest],
        str(get("root_id") or "")[:1024] if parent else "",
        str(parent)[:1024] if parent else "",
    )
