"""The wording of the cause `repair`, which both a conversion and a diagnosis can find."""

from paritygate.schemas.verdict import Cause

REWRITE = "Write that operation another way, so that it needs no repair; docs/repairs.md says what each one replaces."


def repair_cause(name: str, change: str, fix: str) -> Cause:
    """`change` says how the repaired graph differs from the one that the repair was given."""
    return Cause(kind="repair", message=f"paritygate's own repair {name} changes the model: {change}.", fix=fix)
