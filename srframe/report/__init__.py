"""Showing a run: in the terminal, as a web page, and as code."""
