"""Finding the exponents that meet fp16's bounds with the least change to the graph, as one integer program."""

from collections.abc import Hashable, Iterable, Mapping

import numpy as np

from paritygate.pipeline.passes.scales.bounds import Bound

_MAX_EXPONENT = 60
_MAX_NODES = 2000  # of the solver's search; a limit in seconds would make builds differ


class Exponents:
    """An integer program: exponents under any keys, equations that must hold, and costs to minimise."""

    def __init__(self) -> None:
        self._columns: dict[Hashable, int] = {}
        self._costs: dict[int, float] = {}  # of the columns that measure a miss; all others are exponents
        self._rows: list[tuple[dict[int, float], float, float]] = []

    def _terms(self, factors: Mapping[Hashable, float]) -> dict[int, float]:
        return {self._columns.setdefault(key, len(self._columns)): factor for key, factor in factors.items()}

    def require(self, factors: Mapping[Hashable, float]) -> None:
        """Adds an equation: the sum of those exponents, each times its factor, is zero."""
        self._rows.append((self._terms(factors), 0, 0))

    def _cost_above(self, factors: Mapping[Hashable, float], bound: float, cost: float) -> None:
        terms = self._terms({**factors, (miss := object()): -1})
        self._costs[self._columns[miss]] = cost
        self._rows.append((terms, -np.inf, bound))

    def prefer(self, factors: Mapping[Hashable, float], cost: float) -> None:
        """Adds a cost for each step by which that sum is away from zero."""
        self._cost_above(factors, 0, cost)
        self._cost_above({key: -factor for key, factor in factors.items()}, 0, cost)

    def add_bounds(self, key: Hashable, bounds: Iterable[Bound]) -> None:
        for one in bounds:
            sign = 1 if one.at_most else -1
            self._cost_above({key: sign}, np.floor(sign * one.exponent), one.cost)

    def solve(self) -> dict[Hashable, int]:
        from scipy.optimize import Bounds, LinearConstraint, milp
        from scipy.sparse import coo_array

        entries = [(factor, row, column) for row, one in enumerate(self._rows) for column, factor in one[0].items()]
        factors, rows, columns = zip(*entries, strict=True)
        costs = np.array([self._costs.get(column, 0) for column in range(len(self._columns))])
        places = np.array([rows, columns], np.int32)
        result = milp(
            costs,
            integrality=costs == 0,
            bounds=Bounds(np.where(costs, 0, -_MAX_EXPONENT), np.where(costs, np.inf, _MAX_EXPONENT)),
            constraints=LinearConstraint(
                coo_array((factors, tuple(places))), *np.transpose([one[1:] for one in self._rows])
            ),
            options={"node_limit": _MAX_NODES, "mip_rel_gap": 0},
        )
        return {key: 0 if result.x is None else round(result.x[column]) for key, column in self._columns.items()}
