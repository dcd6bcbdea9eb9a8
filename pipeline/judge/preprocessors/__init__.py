"""Comparing two ways of preparing the same photos."""
