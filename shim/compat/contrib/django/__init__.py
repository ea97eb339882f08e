"""Tasks that know of Django."""
