def command() -> None:
    """Validate params.yaml and the files that it names, converting nothing."""
    from paritygate.pipeline.project.check import check_project

    for line in check_project():
        print(line)
