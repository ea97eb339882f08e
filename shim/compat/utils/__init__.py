"""Small tools that Celery applications import."""

import os

from kombu.utils.objects import cached_property

from shim.compat.utils.functional import chunks, memoize, noop
from shim.compat.utils.imports import gen_task_name, import_from_cwd, instantiate
from shim.compat.utils.imports import qualname as get_full_cls_name
from shim.compat.utils.imports import symbol_by_name as get_cls_by_name
from shim.compat.utils.log import LOG_LEVELS
from shim.compat.utils.nodenames import nodename, nodesplit, worker_direct

__all__ = [
    "LOG_LEVELS",
    "cached_property",
    "chunks",
    "gen_task_name",
    "gen_unique_id",
    "get_cls_by_name",
    "get_full_cls_name",
    "import_from_cwd",
    "instantiate",
    "memoize",
    "nodename",
    "nodesplit",
    "noop",
    "uuid",
    "worker_direct",
]


def uuid() -> str:
    """A random UUID as text. Every send needs one, and this takes half the time of `str(uuid4())`."""
    h = os.urandom(16).hex()
    return f"{h[:8]}-{h[8:12]}-4{h[13:16]}-{'89ab'[int(h[16], 16) & 3]}{h[17:20]}-{h[20:]}"


gen_unique_id = uuid
