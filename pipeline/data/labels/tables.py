"""Labels in a table: a CSV as a program or a spreadsheet saves it, or an array with a row for each sample."""

import re
from collections.abc import Callable
from pathlib import Path

from paritygate.pipeline._support.arrays import Array
from paritygate.pipeline._support.errors import UserError
from paritygate.pipeline.data.labels.files import read_limited
from paritygate.pipeline.data.labels.matching import has_suffix
from paritygate.pipeline.data.tables import HEADER_ROWS, Columns, Table, canonical, cell_at, is_number, read_table
from paritygate.schemas.records import Label, Truth

# The titles that the manual gives a meaning. Any others are told by what they hold, or are named in `columns`.
_FILE, _LABEL, _GROUP = ("file", "filename"), ("label", "labels"), ("group", "query")
_TRUTH = {"classes": "class", "labels": "classes", "sequence": "text", "embedding": "identity", "ranking": "relevance"}
_YES, _NO = ("1", "true"), ("", "0", "false")
IsSample = Callable[[str], bool]


def array_labels(array: Array) -> Truth:
    """Row N is the label of sample N of a stacked set."""
    return Truth(
        labels={str(at): Label(values=list(map(str, row.ravel().tolist()))) for at, row in enumerate(array[:, None])}
    )


def table_labels(path: Path, kind: str, columns: Columns, key: str, is_sample: IsSample) -> Truth:
    """The labels by the name in each row. `columns` is the setting `key`: the sample's, the truth's, and a group's."""
    table = read_table(path, read_limited(path), "\t;, ", lambda cell: has_suffix(cell) or is_sample(cell))
    if len(table.filled) < 2 and not (table.rows and len(table.rows[0][1]) > 1):
        raise UserError(f"{path} needs two columns, as in `file,label`: each sample's name, and its truth.")
    table.start_below_titles(columns, key)
    if not table.titles:
        _remove_header(table, is_sample)
    if not table.rows:
        return Truth()
    if columns:
        file, *values = table.positions(columns, key)
        groups = [values.pop()] if kind == "ranking" and values[1:] else []
        if values[1:] and not _is_one_hot(table, kind, values):
            raise UserError(f"{key}: name two columns, the sample's and the truth's.")
    else:
        file = _sample_column(table, key, is_sample)
        groups = [at for at in table.titled(_GROUP) if at != file] if kind == "ranking" else []
        values = _truth_columns(table, kind, key, file, groups)
    is_one_hot = _is_one_hot(table, kind, values)
    truth = Truth(names=[table.titles[at] for at in values] if is_one_hot else [])
    for line, cells in table.rows:
        if is_one_hot:
            own = [table.titles[at] for at in values if _flag(cell_at(cells, at)) in _YES]
        elif kind == "sequence" and values[1:]:  # a text with separators in it, and no quotes
            own = [table.separator.join(cells[values[0] :]).strip()]
        else:
            own = [text for at in values if (text := cell_at(cells, at))]
        if own or kind == "labels":
            label = truth.labels.setdefault(name := cell_at(cells, file), Label())
            label.group = cell_at(cells, groups[0]).casefold() if groups else ""
            if label.values and label.values != own and kind != "labels":
                raise UserError(f"{path}, line {line}: {name} has another label further up. Keep one.")
            label.values = label.values + own if kind == "labels" else own
    return truth


def _remove_header(table: Table, is_sample: IsSample) -> None:
    """A header is a row of words above the first row that names a file or a sample. What is above it is a title."""
    top = [[cell.strip() for cell in cells if cell.strip()] for _, cells in table.rows[:HEADER_ROWS]]
    named = next((at for at, cells in enumerate(top) if any(map(has_suffix, cells))), None)
    matched = next((at for at, cells in enumerate(top) if any(map(is_sample, cells))), len(top))
    above = {at: cells for at, cells in enumerate(top[:named]) if cells[1:]}
    known = [at for at, cells in above.items() if set(map(canonical, cells)) & {*_FILE, *_LABEL} and at <= matched]
    words = [at for at, cells in above.items() if not any(map(is_number, cells[:2])) and at < matched]
    if headers := known or words:  # with no suffix to go by, the later ones may be rows of other samples
        table.start_below(headers[0 if named is None else -1])
    else:
        del table.rows[: min([matched % len(top), *above]) if named is None else min(named, matched)]


def _sample_column(table: Table, key: str, is_sample: IsSample) -> int:
    """The column that names the samples. Ids and class numbers may match samples' names too, so suffixes come first."""
    positions = sorted({0, *table.filled})
    names = {at: set(table.column(at)) for at in positions}
    fits = {at: (any(map(has_suffix, own)), sum(map(is_sample, own))) for at, own in names.items()}
    fits = {at: fit for at, fit in fits.items() if fit[1]} or fits
    best = [at for at, fit in fits.items() if fit == max(fits.values())]
    if len(titled := table.titled(_FILE)) == 1 and titled[0] in fits:
        return titled[0]
    best = [at for at in best if at not in table.titled(_LABEL)] or best
    if best[1:] and len(positions) > 2 and fits[best[0]][1]:
        raise table.unclear("which names the sample and which holds the truth", key, [best[0], positions[-1]])
    return best[0]


def _truth_columns(table: Table, kind: str, key: str, file: int, groups: list[int]) -> list[int]:
    others = [at for at in table.filled if at not in (file, *groups)]
    if table.titles:
        titled = [at for at in table.titled([*_LABEL, _TRUTH.get(kind, "label")]) if at in others]
        others = titled if len(titled) == 1 else others
        is_clear = len(others) < 2 or _is_one_hot(table, kind, others)
    elif kind == "sequence" and len({len(cells) for _, cells in table.rows}) > 1:
        is_clear = not file
    else:  # several labels, or a number for each of the model's answers
        cells = (cell for at in others for cell in table.column(at))
        is_list = kind == "labels" or (kind in ("classes", "ranking") and len(set(map(is_number, cells))) == 1)
        is_clear = len(others) < 2 or (is_list and not file)
    if not is_clear or groups[1:]:
        raise table.unclear("which holds the truth", key, [file, others[-1] if others else groups[-1]])
    return others or [int(not file)]


def _is_one_hot(table: Table, kind: str, positions: list[int]) -> bool:
    flags = (_flag(cell) in _YES + _NO for at in positions for cell in table.column(at))
    return bool(table.titles and positions[1:]) and kind in ("classes", "labels") and all(flags)


def _flag(cell: str) -> str:
    return re.sub(r"[.,]0*$", "", cell.casefold())
