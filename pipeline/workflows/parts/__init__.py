"""The steps for a model in parts: each part as a model of its own, and then the whole."""
