import threading
import time

TICK = 0.005
SLACK = 0.002


class StallFreeClock:
    """Seconds, less those in which this process wanted to run and a busy machine kept it waiting."""

    def __init__(self):
        self.now = 0.0
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._tick)

    def _tick(self):
        last = time.monotonic()
        while not self._stopping.wait(TICK):
            passed, last = (woke := time.monotonic()) - last, woke
            self.now += passed if passed < TICK + SLACK else TICK

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stopping.set()
        self._thread.join()
