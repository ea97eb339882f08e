"""Between Celery's messages and settings and the core's jobs.

Bridged mode uses this package with real Celery's classes, so it imports no other part of compat.
"""
