"""Symbolic regression with parts that can be swapped."""
