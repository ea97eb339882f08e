"""Reaching a Redis for keys that are not the queue's."""

from shim.core.ops.foreign import ForeignKey, ForeignKeys, ForeignScript
from shim.core.redis import credentials, driver, outages
from shim.core.redis.address import Address, is_option
from shim.core.redis.driver import Fault, Node, redis
from shim.core.redis.outages import Refused
from shim.core.redis.permits import Permits, Ticket
from shim.core.redis.shards import Shards, hash_slot

__all__ = [
    "Address",
    "Fault",
    "ForeignKey",
    "ForeignKeys",
    "ForeignScript",
    "Node",
    "Permits",
    "Refused",
    "Shards",
    "Ticket",
    "credentials",
    "driver",
    "hash_slot",
    "is_option",
    "outages",
    "redis",
]
