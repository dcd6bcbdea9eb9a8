"""Finding the cause of a failed gate, and its layer, by experiment."""
