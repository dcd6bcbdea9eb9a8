"""rknn-toolkit2 2.5's optimiser crashes or hangs in some rules. The log names the rule, and it can be switched off."""

import math
import re
from collections.abc import Collection
from typing import Any

from paritygate.pipeline._support.process.spawn import SilenceLimit

OPTION = "disable_rules"
MAX_RULES = 8
# Silently wrong, so always off. This one takes a padded max pool for a global one once its window is as large as the
# image, as in YOLO's SPPF on small inputs.
WRONG_RULES = ["convert_maxpool_to_maxpool_tile"]
_ADVICE = re.compile(r"disable_rules=\[([^\]]*)\]")
_APPLIED = re.compile(r"D +(\w+): remove node")  # the last line of a hang
RULE_SECONDS = 45  # a rule takes milliseconds


def max_silence(otherwise: SilenceLimit | None) -> SilenceLimit:
    return lambda line: RULE_SECONDS if _APPLIED.match(line) else otherwise(line) if otherwise else math.inf


def learn(log: str, learnt: dict[str, list[str]], skipped: Collection[str]) -> bool:
    """Adds the rules that the log blames to `learnt`, and returns whether any is new."""
    known = learnt.get(OPTION, [])
    new = [rule for advice in _ADVICE.findall(log) for rule in re.findall(r"\w+", advice)]
    new += [last[1]] if (last := _APPLIED.match(log.rstrip().rpartition("\n")[2])) else []
    new = [rule for rule in new if rule not in known and f"disable_rule:{rule}" not in skipped]
    if not new or len(known) >= MAX_RULES:
        return False
    learnt[OPTION] = known + list(dict.fromkeys(new))
    return True


def configured(config: dict[str, Any], learnt: dict[str, list[str]]) -> dict[str, Any]:
    return config | {OPTION: list(dict.fromkeys([*config.get(OPTION, []), *WRONG_RULES, *learnt.get(OPTION, [])]))}


def for_qdq_graphs(options: dict[str, Any]) -> dict[str, Any]:
    """In a graph with QuantizeLinear pairs, one rule crashes a later step, so the log never names it.

    It splits a convolution with a large stride, such as a ViT's first. Without it, that still runs on the NPU.
    """
    return configured(options, {OPTION: ["convert_large_stride_conv_to_two_conv"]})


def repairs(learnt: dict[str, list[str]]) -> list[str]:
    return [f"disable_rule:{rule}" for rule in learnt.get(OPTION, [])]
