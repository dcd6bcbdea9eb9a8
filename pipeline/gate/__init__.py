"""Judging a candidate's outputs against the reference's. It knows only named arrays."""
