"""paritygate's own int8 quantiser, and the search of `tune` for the layers to keep in float."""
