"""Finding the inputs for which a model is right, by trying ones that are made from the samples."""
