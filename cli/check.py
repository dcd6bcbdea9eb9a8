def command() -> None:
    """Validate params.yaml and its files, and run the model on a few samples. It converts nothing."""
    from paritygate.pipeline.project.check import check_project

    for line in check_project():
        print(line)
