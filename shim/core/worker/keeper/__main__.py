"""Starts the keeper. `spawn.py` runs this file by its path, so that the `shim` package is not imported."""

import os
import sys

if __name__ == "__main__":
    # The keeper must be no child of its worker, or a task that waits for all its children would never end.
    if os.fork():
        os._exit(0)
    # A signal to the worker's process group must leave the keeper to report it.
    os.setsid()
    sys.path.append(os.path.dirname(os.path.dirname(__file__)))
    # `program.py` names the descriptors below this.
    os.closerange(5, min(os.sysconf("SC_OPEN_MAX"), 2**16))
    if sys.argv[1] == "probes":
        __import__("keeper.probes").probes.main(int(sys.argv[2]))
    else:
        __import__("keeper.program").program.main(has_board=sys.argv[1] == "board")
