"""A project on disk. This layer alone knows params.yaml, artifacts/, DVC, job files and stamps."""
