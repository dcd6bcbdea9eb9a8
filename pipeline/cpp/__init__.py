"""The C++ that ships in a release: writing it from a target's model.json, compiling it, and running its programs."""
