"""Guided growth: rank all edits of a fitted tree by their first-order effect, and fit the best.

One reverse pass gives the output's derivative by every node, and with it the change that any
small insertion would make. Projecting out the tree's constants shows what an edit gains once
they have all moved to suit it.
"""

from srframe.growth.step import Mix, grow

__all__ = ["Mix", "grow"]
