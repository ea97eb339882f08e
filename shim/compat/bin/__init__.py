"""Celery's commands."""
