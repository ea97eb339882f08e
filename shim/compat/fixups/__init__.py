"""Adjustments for the framework that an app lives in."""
