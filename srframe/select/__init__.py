"""From the fronts of a search to the answer and its rivals."""
