"""The decoders and resizers that applications use."""
