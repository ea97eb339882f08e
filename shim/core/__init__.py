"""The queue itself. It knows nothing of Celery."""
