"""The base of whole laws, and how they are matched to a problem's columns."""

from srframe.laws.base import shipped_laws
from srframe.laws.binding import MatchedLaw
from srframe.laws.matching import matched_laws

__all__ = ["MatchedLaw", "matched_laws", "shipped_laws"]
