"""Each decomposition against the operator that it stands for, on values with many ties."""

import pytest
import torch
from torch.utils._pytree import tree_leaves

from paritygate.pipeline.model.exporters.decompositions import DECOMPOSITIONS, aten

torch.manual_seed(0)
TIED, APART = torch.randint(-3, 4, (2, 3, 5, 7)) / 2, torch.randn(2, 3, 5, 7)
ROWS, OTHER, PLACES = TIED[0, 0], APART[0, 0], torch.tensor([4, 0, 0, 2, 4])
CALLS = [
    (aten.adaptive_avg_pool1d.default, (ROWS, [3]), {}),
    (aten.adaptive_avg_pool2d.default, (TIED, [3, 9]), {}),
    (aten.adaptive_avg_pool3d.default, (TIED, [2, 3, 4]), {}),
    (aten.adaptive_max_pool1d.default, (ROWS, [4]), {}),
    (aten.adaptive_max_pool2d.default, (TIED, [3, 9]), {}),
    (aten.adaptive_max_pool3d.default, (TIED, [2, 1, 4]), {}),
    (aten.avg_pool2d.default, (TIED, [3, 2], [2, 3], [1, 1], True, False, 5), {}),
    (aten.avg_pool3d.default, (TIED, [2], [], [0], False, True, 1), {}),
    (aten.cumprod.default, (APART, -1), {}),
    (aten.cummax.default, (TIED, 2), {}),
    (aten.cummin.default, (TIED, -1), {}),
    (aten.sort.stable, (APART,), {"stable": True, "dim": 2, "descending": True}),
    (aten.kthvalue.default, (APART, 2, 1, True), {}),
    (aten.median.dim, (APART, 0), {}),
    (aten.median.default, (TIED,), {}),
    (aten.searchsorted.Tensor, (ROWS.sort().values, TIED[1, 1]), {"side": "right"}),
    (aten.searchsorted.Tensor, (ROWS[0], TIED), {"sorter": ROWS[0].argsort()}),
    *((aten.cdist.default, (ROWS, TIED[1], power), {}) for power in (0, 1, 2, 3, torch.inf)),
    (aten.pdist.default, (ROWS,), {}),
    (aten.scatter.reduce, (ROWS, 0, PLACES[:, None], OTHER), {"reduce": "multiply"}),
    *(
        (aten.index_reduce.default, (ROWS, 0, PLACES, OTHER, kind), {"include_self": own})
        for kind in ("mean", "prod", "amax")
        for own in (True, False)
    ),
    (aten.put.default, (ROWS, -PLACES, OTHER[:, 0], True), {}),
    (aten.diagonal_scatter.default, (ROWS, OTHER[0, :4], -1), {}),
    (aten.scaled_dot_product_attention.default, (TIED[0], APART[0], APART[1]), {"is_causal": True}),
    (aten.fmax.default, (APART.log(), TIED.sqrt()), {}),
    (aten.fmin.default, (APART.log(), TIED.sqrt()), {}),
    (aten.hypot.default, (APART, ROWS), {}),
    (aten.copysign.Tensor, (TIED, OTHER), {}),
]


@pytest.mark.parametrize(("operator", "arguments", "keywords"), CALLS, ids=[str(one[0]) for one in CALLS])
def test_a_decomposition_equals_its_operator(operator, arguments, keywords):
    ours, theirs = (tree_leaves(one(*arguments, **keywords)) for one in (DECOMPOSITIONS[operator], operator))
    torch.testing.assert_close(ours, theirs, equal_nan=True)


def test_every_decomposition_is_tested():
    assert {operator for operator, _, _ in CALLS} == set(DECOMPOSITIONS)
