"""Where results are stored, in the formats that Celery reads and writes."""
