"""Loading the user's own Python in a child process, and recording what it reads there."""
