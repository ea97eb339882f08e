"""Rollouts: tasks move to shim step by step, and each goes on, holds or goes back on its own figures."""
