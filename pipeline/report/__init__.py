"""Verdicts as terminal text, as a page, as Markdown and as JUnit."""
