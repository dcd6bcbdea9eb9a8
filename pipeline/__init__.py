"""The library. docs/architecture.md draws its layers; each imports only from those below it."""
