"""Reading params.yaml, planning a job for each stage from it, and writing to it."""
