"""Memories: they keep results, so that nothing is fitted twice."""
