"""Finding the first layer of a converted model that goes wrong."""
