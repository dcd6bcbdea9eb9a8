"""Converting an exported model for one target."""
