"""`shim parity`: runs a project's own tests on real Celery and on shim, and compares their outcomes."""
