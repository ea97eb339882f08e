"""A database as JSON, which any server can load, whatever its RDB version. Bytes are written as Latin-1."""

import json
import sys
from pathlib import Path

FOLDER = Path(__file__).parent


def _each(value, kind, convert):
    if isinstance(value, dict):
        return {_each(key, kind, convert): _each(item, kind, convert) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_each(item, kind, convert) for item in value]
    return convert(value, "latin-1") if isinstance(value, kind) else value


def save(client, path):
    readers = {
        b"string": client.get,
        b"hash": client.hgetall,
        b"list": lambda key: client.lrange(key, 0, -1),
        b"set": lambda key: sorted(client.smembers(key)),
        b"zset": lambda key: dict(client.zrange(key, 0, -1, withscores=True)),
        b"stream": lambda key: dict(client.xrange(key)),
    }
    kinds = {key: client.type(key) for key in sorted(client.scan_iter())}
    keys = {key: [kind, readers[kind](key)] for key, kind in kinds.items()}
    text = json.dumps(_each(keys, bytes, bytes.decode), indent=1)
    for folder in (sys.prefix, sys.base_prefix):  # In tracebacks, whose lengths are stored too.
        text = text.replace(f"{folder}/lib/", f"{'/python':_<{len(folder)}.{len(folder)}}/lib/")
    path.write_text(text + "\n")


def load(client, path):
    """No key gets a TTL."""
    writers = {
        b"string": client.set,
        b"hash": lambda key, fields: client.hset(key, mapping=fields),
        b"list": lambda key, items: client.rpush(key, *items),
        b"set": lambda key, members: client.sadd(key, *members),
        b"zset": client.zadd,
        b"stream": lambda key, items: [client.xadd(key, fields, id) for id, fields in items.items()],
    }
    for key, (kind, value) in _each(json.loads(path.read_text()), str, str.encode).items():
        writers[kind](key, value)
