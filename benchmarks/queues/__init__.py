"""One module for each queue: its app, and `enqueue`, `call` and perhaps `bulk` for the producer."""
