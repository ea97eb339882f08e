"""Reasons that several parts of the table share, so that a setting and its flag say the same."""

import re

from shim.interop.support.entry import When, spelling

NO_PREFETCH = "A worker claims a job only when it has a free slot, so nothing is prefetched."
SENDS_ARE_RETRIED = (
    "A send tries for as long as the policy's intervals add up to, and for 2 s at least. "
    "With retries off, it tries for 0.25 s. A workflow follows the app's policy."
)
KEEPS_APPS_APART = "It keeps [apps that share a database](tasks.md#apps-that-share-a-database) apart."
ALWAYS_DURABLE = "Every job is as durable as the Redis that holds it."
NO_GOSSIP = "Workers share their state through Redis, and do not talk to each other."
REVOKES_IN_REDIS = "Revokes are kept in Redis, so they outlive a worker without a state file."
AMQP_ONLY = "It configures an AMQP broker, and the queue is in Redis."
NO_CONSUMER = "Workers claim jobs from Redis themselves, and have no kombu consumer, event hub or timer."
USE_BOOTSTEPS = "Use a bootstep or a worker signal instead."

FORK_ONLY = ("The prefork pool always forks.", "Remove it, or use the threads pool.")

OTHER_POOLS = (
    "The pools are prefork, solo, threads, gevent and asyncio.",
    "For eventlet, use gevent, or asyncio with `async def` tasks.",
)
_POOL = re.compile(r"|processes|asyncio|(celery\.concurrency\.)?(prefork|solo|threads?|gevent)(\.taskpool)?")
OTHER_POOL = When(
    "for eventlet or a pool class of your own", lambda pool: not _POOL.fullmatch(spelling(pool))
)

ABSENT_BACKENDS = (
    "arangodb azureblockblob cassandra consul cosmosdbsql couchbase couchdb dynamodb elasticsearch mongodb s3"
)
OTHER_BACKENDS = (
    "The result backends are Redis, SQLAlchemy (`db+`), `cache`, `file`, `rpc` and your own classes.",
    "Use one of those, or subclass `KeyValueStoreBackend` for your store.",
)
_SCHEMES = (*ABSENT_BACKENDS.split(), "gs", "riak")
OTHER_BACKEND = When(
    "for " + ", ".join(f"`{scheme}`" for scheme in _SCHEMES),
    lambda url: scheme(url) in _SCHEMES,
)


def scheme(url: object) -> str:
    return re.split(r"[:+]", str(url).strip())[0]
