import _socket
import contextlib
import hashlib
import marshal

from shim.core.redis import route
from shim.core.worker.keeper.client import Client
from tests.support.waiting import wait_until

_WRITE = "return redis.call('INCR', KEYS[1])"


@contextlib.contextmanager
def keepers_client(app):
    """Gives a function that counts in Redis as a keeper would reach it, with no more word from its worker."""
    client = Client(_socket)
    client.follow(marshal.loads(marshal.dumps(route.describe(app.store.address))))

    def try_to_count():
        with contextlib.suppress(OSError):
            return client.run((hashlib.sha1(_WRITE.encode()).hexdigest(), _WRITE, (1, "count")))

    with contextlib.closing(client):
        yield lambda: wait_until(try_to_count)
