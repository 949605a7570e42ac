"""Benchmarks: suites of problems, the recovery judge, the runner and the comparison."""
