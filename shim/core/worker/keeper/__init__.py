"""The keeper: a small process that holds its worker's lease, and reaps dead workers.

`handle.py` and `spawn.py` are the worker's end. The other modules are the keeper's program, and that of a
second process which serves the health port. They import only each other and the standard library, since
redis-py alone would make the keeper six times as large.
"""
