"""Recognising and loading checkpoints in every form."""
