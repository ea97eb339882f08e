"""Python runs this as each process of the test command starts. It loads the probe."""

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec, spec_from_file_location

_HERE = os.path.dirname(os.path.abspath(__file__))


def _load(spec: "ModuleSpec | None") -> None:
    if spec and spec.loader:
        sys.modules[spec.name] = module = module_from_spec(spec)
        spec.loader.exec_module(module)


# The command may also start tools on a Python that is too old for shim.
if "SHIM_PARITY" in os.environ and sys.version_info >= (3, 11):
    sys.dont_write_bytecode = True
    # Under its own name it would import all of shim, ahead of coverage, gevent and the project.
    _load(spec_from_file_location("shim_parity_probe", os.path.join(_HERE, "..", "probe", "__init__.py")))
    __import__("shim_parity_probe.start")

# This file hides the environment's own, which must still run.
_load(PathFinder.find_spec("sitecustomize", [path for path in sys.path if os.path.abspath(path) != _HERE]))
