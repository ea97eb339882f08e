"""The part of `shim parity` that runs inside the test command, and writes what happens to a journal.

There it is the package `shim_parity_probe`, so its imports are relative and it takes nothing from shim.
"""
