"""Running converters, runtimes and the user's code in child processes, so that a crash or a hang is only an error."""
