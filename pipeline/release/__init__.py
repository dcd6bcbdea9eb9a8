"""Writing a release with its manifest, and checking one."""
