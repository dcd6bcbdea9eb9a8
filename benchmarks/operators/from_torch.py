"""One case for each of PyTorch's OpInfo and ModuleInfo entries that an inference network could hold."""

import itertools
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

import torch
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

from benchmarks.operators.cases import Case, drawn_like, is_sizable, is_usable, seeded

LEFT_OUT = {
    "random": r"rand|normal$|bernoulli|dropout|rrelu|fractional|multinomial|"
    r"uniform|cauchy|exponential|geometric|gumbel",
    "for training": r"loss|cross_entropy|kl_div|backward|gradient|^ctc",
    "matrix solvers": r"^linalg\.(?!vector_norm|norm|cross|vecdot|diagonal|multi_dot)|"
    r"cholesky|^lu|qr$|svd|solve|inverse|logdet|matrix_exp|lowrank|geqrf|nuc$",
    "special functions": r"^special\.|gamma|^i0$|erfinv|^mvl|nextafter|frexp|ldexp",
    "statistics of data sets": r"hist|bincount|quantile|^cov$|corrcoef|^mode$|^nan(?!_to_num)|^masked\.",
    "in need of sorted inputs": r"searchsorted|bucketize",
    "storage, types and internals": r"^_(?!_)|^native_|sparse|jiterator|as_strided|resize|empty|_copy$|^to$|"
    r"^(bfloat16|half|double|byte|char|short|hash_tensor)$|^torch\.|view_as_complex|Lazy|triton",
}
_EXCLUDED = re.compile("|".join(LEFT_OUT.values()), re.IGNORECASE)
_OFFERED = 40  # of a suite's samples for one operator, the first so many are drawn from


class Call(torch.nn.Module):
    """A function whose arguments at the places `varying` are the inputs, and whose other arguments are fixed."""

    def __init__(self, function: Callable, arguments: tuple, varying: list[int]) -> None:
        super().__init__()
        self.function, self.varying = function, varying
        self.leaves, self.structure = tree_flatten(arguments)

    def forward(self, *inputs):
        leaves = list(self.leaves)
        for place, tensor in zip(self.varying, inputs, strict=True):
            leaves[place] = tensor
        arguments, keywords = tree_unflatten(leaves, self.structure)
        return tuple(one for one in tree_leaves(self.function(*arguments, **keywords)) if torch.is_tensor(one))


def operator_cases(wanted: Callable[[str], bool]) -> Iterator[Case]:
    from torch.testing._internal.common_methods_invocations import op_db

    for info in op_db:
        is_kept = not _EXCLUDED.search(info.full_name) and torch.float32 in info.supported_dtypes("cpu")
        if is_kept and wanted(f"OpInfo.{info.full_name}"):
            # A layer's further tensors are its weights.
            only_first = info.name.startswith("nn.functional") and not re.search(
                "grid|attention|unpool|dist|simil", info.name
            )
            calls = (
                (info.op, ((one.input, *one.args), one.kwargs)) for one in info.sample_inputs("cpu", torch.float32)
            )
            yield from _first_usable("OpInfo", info.full_name, calls, only_first)


def module_cases(wanted: Callable[[str], bool]) -> Iterator[Case]:
    from torch.testing._internal.common_modules import module_db

    for info in module_db:
        if not _EXCLUDED.search(info.name) and wanted(f"ModuleInfo.{info.name}"):
            yield from _first_usable("ModuleInfo", info.name, _module_calls(info), False)


def _module_calls(info) -> Iterator[tuple[Callable, tuple]]:
    for one in info.module_inputs_func(info, device="cpu", dtype=torch.float32, requires_grad=False, training=False):
        module = info.module_cls(*one.constructor_input.args, **one.constructor_input.kwargs)
        yield module.eval().requires_grad_(False), (one.forward_input.args, one.forward_input.kwargs)


def _first_usable(suite: str, name: str, calls: Iterable[tuple[Callable, tuple]], only_first: bool) -> Iterator[Case]:
    """Of the suite's calls in a seeded order, the first that makes a case."""
    torch.manual_seed(0)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        offered = list(itertools.islice(calls, _OFFERED))
        for number in seeded(name).permutation(len(offered)):
            function, arguments = offered[number]
            leaves = tree_leaves(arguments)
            varying = [at for at, one in enumerate(leaves) if _can_vary(one)][: 1 if only_first else None]
            if not varying or not torch.is_tensor(leaves[0]) or varying[0] or arguments[1].get("dropout_p"):
                continue
            model = Call(function, arguments, varying)
            samples = drawn_like([leaves[at].numpy() for at in varying], name)
            with suppress(RuntimeError, TypeError, ValueError, IndexError, AssertionError):
                expected = [[one.numpy() for one in model(*map(torch.tensor, sample))] for sample in samples]
                if is_usable(expected):
                    yield Case(suite, name, model, samples, expected)
                    return


def _can_vary(leaf: object) -> bool:
    return torch.is_tensor(leaf) and leaf.dtype in (torch.float32, torch.int64, torch.bool) and is_sizable(leaf.shape)
