"""A model in parts: running its `join` function, and recording each part's calls."""
