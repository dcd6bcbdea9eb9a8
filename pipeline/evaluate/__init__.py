"""Running a model in a list of places, and judging what it gives there."""
