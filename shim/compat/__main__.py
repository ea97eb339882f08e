"""Where the `celery` command lands under `shim exec`."""

import sys


def main() -> None:
    from shim.compat.bin.celery import celery

    sys.exit(celery(auto_envvar_prefix="CELERY"))


if __name__ == "__main__":
    main()
