"""Boxes, from COCO's JSON or from YOLO's text files."""

import math
from pathlib import Path

from pydantic import BaseModel, Field, FiniteFloat, ValidationError

from paritygate.pipeline._support.errors import UserError
from paritygate.pipeline.data.labels.files import label_files, read_limited
from paritygate.pipeline.data.labels.names import read_names
from paritygate.schemas.records import Label, LabelledBox, Truth

_NAMES = "classes.txt"  # which labelling tools put beside YOLO's files
_OVERHANG = 1.5  # a box may reach a little past its photo; one in pixels reaches far
_MOST, _SLACK = 0.7, 0.03  # of the rows; and of the image, by which a keypoint may miss its box
_NO_BOX = "is not `CLASS X Y WIDTH HEIGHT`. Correct it, with a point for the decimals."


class _Image(BaseModel):
    id: int | str
    file_name: str
    width: FiniteFloat = Field(gt=0)
    height: FiniteFloat = Field(gt=0)


class _Annotation(BaseModel):
    image_id: int | str
    category_id: int = Field(ge=0)
    bbox: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]
    iscrowd: bool = False


class _Category(BaseModel):
    id: int = Field(ge=0)
    name: str


class _Coco(BaseModel):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category]


def read_coco(path: Path) -> Truth:
    """The boxes by each image's `file_name`, with the categories."""
    try:
        coco = _Coco.model_validate_json(read_limited(path))
    except ValidationError as error:
        first = error.errors()[0]
        where = f"{'.'.join(map(str, first['loc']))}: " if first["loc"] else ""
        fix = "Give COCO's JSON with images, annotations and categories, or a folder of YOLO's text files."
        fix = "Correct that value, or remove its entry." if len(first["loc"]) > 2 else fix
        raise UserError(f"{path}: {where}{first['msg']}. {fix}") from None
    images = {image.id: image for image in coco.images}
    truth = Truth(
        categories={one.id: one.name for one in coco.categories}, labels={one.file_name: Label() for one in coco.images}
    )
    for number, one in enumerate(coco.annotations):
        if not (image := images.get(one.image_id)) or one.category_id not in truth.categories:
            raise UserError(f"{path}: annotation {number} has an image or a category that is not listed. Correct it.")
        (left, top, width, height), across, down = one.bbox, image.width, image.height
        corners = left / across, top / down, (left + width) / across, (top + height) / down
        box = LabelledBox(corners=corners, category=one.category_id, crowd=one.iscrowd)
        truth.labels[image.file_name].boxes.append(box)
    return truth


def read_yolo(folder: Path) -> Truth:
    """The boxes by each text file's path within the folder. A row is a box, a box with keypoints, or an outline."""
    truth, rows = Truth(), dict[str, list[tuple[str, int, list[float]]]]()
    for file in label_files(folder):
        if file.name.lower() == _NAMES:
            truth.names = read_names(file, False)
        elif file.suffix.lower() == ".txt":
            lines = enumerate(read_limited(file).split("\n"), 1)
            own = [_yolo_row(line, f"{file}, line {number}") for number, line in lines if line.strip()]
            rows[file.relative_to(folder).as_posix()] = own
    are_poses = _are_poses([values for own in rows.values() for *_, values in own if len(values) > 5], folder)
    for name, own in rows.items():
        boxes = [_yolo_box(where, category, values[:4] if are_poses else values) for where, category, values in own]
        truth.labels[name] = Label(boxes=boxes)
    return truth


def _yolo_row(line: str, where: str) -> tuple[str, int, list[float]]:
    try:
        category, *values = map(float, line.split())
    except ValueError:
        category, values = -1.0, []
    if category < 0 or not category.is_integer() or len(values) < 4 or not all(map(math.isfinite, values)):
        raise UserError(f"{where} {_NO_BOX}")
    return where, int(category), values


def _are_poses(rows: list[list[float]], folder: Path) -> bool:
    """Whether the long rows are each a box and its keypoints, as `x y visible` or `x y`, and not outlines."""
    if len(lengths := set(map(len, rows))) != 1:
        return False
    length = lengths.pop()
    if length % 3 == 1 and (length % 2 or all(one in (0, 1, 2) for row in rows for one in row[6::3])):
        return True
    as_pose, as_outline = (sum(map(fits, rows)) / len(rows) for fits in (_fits_a_pose, _fits_an_outline))
    if length % 2 or as_pose < _MOST:
        return False
    if as_outline >= _MOST:
        raise UserError(
            f"{folder}: its rows could be outlines, or boxes with keypoints. "
            "Save each row as `CLASS X Y WIDTH HEIGHT` alone, or give COCO's JSON."
        )
    return True


def _fits_a_pose(row: list[float]) -> bool:
    """The box lies in the image, and the keypoints in the box. One that is not seen is at 0."""
    return all(
        abs(row[axis] - 0.5) + row[2 + axis] / 2 <= 0.5 + _SLACK
        and all(one <= 0 or abs(one - row[axis]) <= row[2 + axis] / 2 + _SLACK for one in row[4 + axis :: 2])
        for axis in (0, 1)
    )


def _fits_an_outline(row: list[float]) -> bool:
    """The second point is no further from the first than the others are, unlike a box's width and height."""
    distances = [math.dist(row[:2], point) for point in zip(row[2::2], row[3::2], strict=False) if any(point)]
    return bool(distances[1:]) and distances[0] <= max(distances[1:])


def _yolo_box(where: str, category: int, values: list[float]) -> LabelledBox:
    """The box of one row, which holds a box, perhaps with a confidence, or an outline."""
    if len(values) > 5 and len(values) % 2:
        raise UserError(f"{where} {_NO_BOX}")
    if not all(abs(value) <= _OVERHANG for value in values):
        raise UserError(f"{where} seems to be in pixels. Divide by the photo's width and height, as YOLO's files do.")
    if len(values) > 5:
        corners = min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])
    else:
        across, down, width, height = values[:4]
        corners = across - width / 2, down - height / 2, across + width / 2, down + height / 2
    return LabelledBox(corners=corners, category=category)
