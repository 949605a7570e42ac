"""Scorers: they turn fits into the numbers that steer a Proposer."""
