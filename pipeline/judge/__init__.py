"""The gate of each stage: it evaluates a model, explains a failure, and gives the verdict."""
