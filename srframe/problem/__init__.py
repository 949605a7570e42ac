"""A problem: its rows, what is known about them, and what a formula must obey."""
