"""Starts the keeper. `handle.py` runs this file by its path, so that the `shim` package is not imported."""

import os
import sys

if __name__ == "__main__":
    # The keeper must be no child of its worker, or a task that waits for all its children would never end.
    if os.fork():
        os._exit(0)
    # A signal to the worker's process group must leave the keeper to report it.
    os.setsid()
    sys.path.append(os.path.dirname(os.path.dirname(__file__)))
    __import__("keeper.program").program.main()
