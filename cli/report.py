def command() -> None:
    """Write artifacts/report.html, summary.md and junit.xml from the verdicts."""
    from paritygate.pipeline.project.layout import JUNIT, REPORT, SUMMARY
    from paritygate.pipeline.project.reports import write_reports

    write_reports()
    print(f"Wrote {REPORT}, {SUMMARY} and {JUNIT}.")
