"""python -m tests.rewrite [CALLS]: prints the account of each mode, and exits with 1 if one is wrong."""

import contextlib
import io
import sys
import tempfile
from pathlib import Path

from tests.rewrite.deploy import there_and_back
from tests.support.processes import forget_settings
from tests.support.servers import RedisServer

forget_settings()
calls, is_sound = int(sys.argv[1]) if sys.argv[1:] else 2000, True
for mode, is_bridged in (("standalone", False), ("bridged", True)):
    with tempfile.TemporaryDirectory() as name, RedisServer(Path(name)) as server:
        with contextlib.redirect_stdout(io.StringIO()):  # It would get the workers' logs.
            account = there_and_back(
                Path(name),
                server.url(0),
                is_bridged=is_bridged,
                has_celery=is_bridged,
                calls=calls,
                rounds=20,
            )
        print(mode, account, flush=True)
        is_sound &= not (account["lost"] or account["repeated"] or account["wrong"])
sys.exit(not is_sound)
