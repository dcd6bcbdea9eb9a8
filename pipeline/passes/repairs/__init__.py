"""The graph repairs: each gets around one known fault of a converter or runtime."""
