"""The gate on plain arrays, with the sample as axis 0. A lone array is the output `y`, which takes the settings."""

from unittest import mock

from paritygate.pipeline.gate import allowances
from paritygate.pipeline.gate.limits import merged_limits
from paritygate.pipeline.gate.reference import saved_reference
from paritygate.pipeline.gate.runs import judge_run
from paritygate.schemas.params import Output


def _samples(outputs):
    named = outputs if isinstance(outputs, dict) else {"y": outputs}
    return [{name: array[index, ...] for name, array in named.items()} for index in range(len(named["y"]))]


def judged(expected, got, precision="fp16", **settings):
    reference = saved_reference(_samples(expected), {"y": Output(**settings)})
    return judge_run([reference], _samples(got), reference.indices, merged_limits(precision))


def failures(expected, got, precision="fp16", **settings):
    run = judged(expected, got, precision, **settings)
    return run.problems + [check.name for output in run.outputs for check in output.checks if not check.passed]


def switched_off(name):
    """A context in which the gate lacks that allowance."""
    return mock.patch.object(allowances, "ALLOWANCES", [rule for rule in allowances.ALLOWANCES if rule.name != name])
