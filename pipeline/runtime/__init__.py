"""The Python that ships in a release. The gate runs these same modules, and a bundle holds copies of those it needs.

They run on boards, so they keep to Python 3.7. They import each other by relative imports, and nothing of paritygate.
"""
