"""The steps of a conversion. Each takes its inputs and a folder to write to, and returns its result."""
