"""Reads a codebase for what it uses of Celery (`shim scan`), and rewrites its imports (`shim swap`)."""
