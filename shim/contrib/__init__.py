"""Integrations, and the tools that watch a queue. Each imports what it needs, and the core imports none."""
