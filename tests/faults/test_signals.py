"""A signal handler may raise anywhere, as a soft time limit's does."""

from tests.support.processes import Process

PACKS = """
import signal
from shim.core.redis.driver import pack_command

signal.signal(signal.SIGALRM, signal.default_int_handler)
numbers = (*range(1000), 0.5)
for _ in range(50):
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.001)
        while True:
            pack_command(numbers)
    except KeyboardInterrupt:
        pass
"""


def test_packing_a_command_can_be_interrupted():
    with Process("-c", PACKS) as process:
        assert process.wait() == 0
