"""Runs the user's own `metric` function, in a child process."""

import inspect
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from paritygate.pipeline._support.arrays import Array, read_samples
from paritygate.pipeline._support.errors import UserError
from paritygate.pipeline._support.user_code.functions import split_function
from paritygate.pipeline._support.user_code.loading import UserCodeWorker, blaming_user, load_function


class Worker(UserCodeWorker):
    def score(
        self,
        function: str,
        code: list[str],
        path: Path,
        samples: list[str],
        labels: str | None,
        subsets: Sequence[Array],
    ) -> tuple[list[dict[str, float]], list[float]]:
        """The metric on each subset of the samples in `path`, and on each sample if the function gives that."""
        call, name, stored = load_function(function, code), split_function(function)[1], read_samples(path)

        def side(key: str, positions: Sequence[int] | Array) -> list[Array | str]:
            return [str(one) if (one := stored[at][key]).dtype.kind == "U" else one for at in positions]

        def on(positions: Sequence[int] | Array) -> Array:
            offered: dict[str, Callable[[], Any]] = {
                "samples": lambda: [samples[at] for at in positions],
                "labels": lambda: labels,
                "reference": lambda: side("reference", positions),
            }
            with blaming_user(f"{function} failed"):
                wanted = {key: make() for key, make in offered.items() if key in inspect.signature(call).parameters}
                return np.asarray(call(side("outputs", positions), **wanted), float).squeeze()

        whole = on(subsets[0])
        if whole.shape not in ((), (len(samples),)) or not ((whole >= 0) & (whole <= 1)).all():
            gave = f"{whole:g}" if not whole.ndim else f"{whole.size} values from {whole.min():g} to {whole.max():g}"
            raise UserError(f"{function} gave {gave}. Return a number from 0 to 1, best at 1, or one for each sample.")
        if whole.ndim:
            return [{name: float(whole[subset].mean())} for subset in subsets], whole.tolist()
        return [{name: float(one)} for one in (whole, *map(on, subsets[1:]))], [1.0] * len(samples)
