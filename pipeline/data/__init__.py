"""From the user's files or arrays to the samples that every gate runs."""
