"""The user's model: loading it, running it as the reference, and exporting it."""
