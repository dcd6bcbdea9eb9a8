"""Deciding which layers of an int8 model stay in float."""
