"""The rules for the settings, and the job of each step that follows from them."""
