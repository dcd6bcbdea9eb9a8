"""Writing a target's bundle with its test vectors, and trying its run.py."""
