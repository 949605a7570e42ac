"""Calibrators: they fit constants."""
