"""The worker's end of its health probes. Only a worker that has a health port imports it."""
