"""Optional parts: test helpers, Django integration and abortable tasks."""
