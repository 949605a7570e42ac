"""One short part for each srframe role, to copy and change."""
