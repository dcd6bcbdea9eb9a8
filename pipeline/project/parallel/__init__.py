"""Running DVC's stages side by side, here or on a cluster."""
