"""Where tasks note that they ran, and on which side."""

import functools
import os

import redis


@functools.cache
def books():
    return redis.Redis.from_url(os.environ["SHOP_BOOKS"], decode_responses=True)


def note(key):
    """Returns the side."""
    side = os.environ.get("SHOP_SIDE", "producer")
    books().rpush(f"ran:{key}", side)
    return side
