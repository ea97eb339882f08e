"""What `import celery` finds under `shim exec`. It puts `shim.compat` in its own place."""

import sys

from shim.compat.aliasing import alias

sys.modules.pop("celery", None)
alias()

if __name__ == "__main__":
    from shim.compat.__main__ import main

    main()
