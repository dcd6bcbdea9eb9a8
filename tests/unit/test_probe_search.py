"""The search for accepted sizes, against rules whose right answer is known for every size."""

import itertools

import pytest

from paritygate.pipeline.probes.domains import lengths_of, outside, probe_sizes
from paritygate.pipeline.probes.search import FARTHEST, explore, narrow
from paritygate.pipeline.runtime.lengths import describe_sizes


def explored(base, takes=lambda size: True, gated=(), is_costly=lambda size: False):
    return explore(base, [base, *gated], takes, is_costly)


def in_words(domain):
    dimensions = {name: one.model_dump() for name, one in lengths_of(domain).items()}
    return describe_sizes({"dimensions": dimensions, "sums": {}, "sizes": []})


def accepted(domain, sizes):
    sizes = [dict(zip(domain.base, one, strict=True)) for one in sizes]
    return [size for size in sizes if not outside(domain, [size])]


@pytest.mark.parametrize(
    ("base", "rule", "said"),
    [
        (12, lambda n: True, "n of 1 or more"),
        (12, lambda n: n <= 512, "n from 1 to 512"),
        (512, lambda n: n <= 512, "n from 1 to 512"),
        (64, lambda n: n >= 7, "n of 7 or more"),
        (64, lambda n: n % 32 == 0, "n of 32 or more in steps of 32"),
        (224, lambda n: n % 14 == 0, "n of 14 or more in steps of 14"),
        (65, lambda n: n % 8 == 1 and n > 8, "n of 9 or more in steps of 8"),
        (64, lambda n: n % 16 in (0, 14, 15) and n >= 16, "n of 16 or more that leaves 0, 14 or 15 if divided by 16"),
        (40, lambda n: 33 <= n <= 48, "n from 33 to 48"),
        (6, lambda n: n == 6, "n 6"),
    ],
)
def test_one_dimension_gets_exactly_the_lengths_that_hold(base, rule, said):
    found = explored({"n": base}, lambda size: rule(size["n"]))
    narrowed = narrow(explored({"n": base}), lambda size: rule(size["n"]))
    assert in_words(found) == in_words(narrowed) == said
    lengths = [[n] for n in range(1, 700)]
    assert [size["n"] for size in accepted(narrowed, lengths)] == [n for (n,) in lengths if rule(n)]


@pytest.mark.parametrize(
    "rule",
    [
        lambda h, w: h <= w,
        lambda h, w: h * w <= 5000,
        lambda h, w: h + w < 100,
        lambda h, w: max(h, w) <= 90,
        lambda h, w: h % 8 == 0 and w % 4 == 0,
        lambda h, w: h * w == 16 * 24,
    ],
)
def test_a_rule_on_two_dimensions_holds_for_all_that_is_accepted(rule):
    domain = narrow(explored({"h": 16, "w": 24}), lambda size: rule(**size))
    sizes = accepted(domain, itertools.product(range(1, 130), repeat=2))
    assert {"h": 16, "w": 24} in sizes and all(rule(**size) for size in sizes)


def test_a_fault_that_does_not_repeat_gives_no_step():
    domain = narrow(explored({"n": 8}), lambda size: 48 % size["n"] == 0 or size["n"] > 48)
    assert lengths_of(domain)["n"].max <= 48 and all(48 % one["n"] == 0 for one in accepted(domain, zip(range(1, 99))))


def test_dimensions_that_change_together_keep_their_range():
    gated = [{"past": past, "new": new, "mask": past + new} for past, new in [(2, 1), (9, 1), (1, 5)]]

    def takes(size):
        return size["mask"] == size["past"] + size["new"]

    domain = explored(gated[1], takes, gated)
    assert not outside(domain, [{"past": 300, "new": 1, "mask": 301}, {"past": 1, "new": 40, "mask": 41}])
    assert sum(map(takes, probe_sizes(domain))) >= 8


def test_a_right_model_takes_few_probes_and_a_costly_one_no_large_ones():
    tried = []
    start = explored({"h": 64, "w": 48})
    assert narrow(start, lambda size: not tried.append(size)) == start and len(tried) <= 16
    assert {size["h"] for size in tried} >= {1, 65, FARTHEST}
    costly = lengths_of(explored({"n": 640}, is_costly=lambda size: True))["n"]
    assert (costly.max, costly.tried) == (None, 1281)
