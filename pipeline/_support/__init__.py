"""What every layer needs and no model is involved in: errors, files, arrays on disk, child processes and progress."""
