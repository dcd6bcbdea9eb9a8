"""Choosing a power of two for each tensor, so that what a graph stores lies within fp16's range."""
