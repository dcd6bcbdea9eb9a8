"""The files around one converted model: its runner, header, README and test vectors."""
