"""`paritygate.convert` with no project: its arguments, its samples, and every step in one folder."""
