"""Gating what a product really runs: whole streams on their own state, and parts joined by the user's function."""
