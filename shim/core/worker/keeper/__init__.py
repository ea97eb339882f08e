"""The keeper: a small process that holds its worker's lease, and reaps dead workers.

`handle.py` is the worker's end. The other modules are the keeper's program. They import only each other and
the lightest parts of the standard library, since redis-py alone would make the process six times as large.
"""
