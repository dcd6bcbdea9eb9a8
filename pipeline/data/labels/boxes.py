"""Boxes, from COCO's JSON or from YOLO's text files."""

from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from paritygate.pipeline._support.errors import UserError
from paritygate.pipeline.data.labels.files import label_files, read_limited
from paritygate.pipeline.data.labels.names import read_names
from paritygate.schemas.records import Label, LabelledBox, Truth

_NAMES = "classes.txt"  # which labelling tools put beside YOLO's files
_OVERHANG = 1.5  # a box may reach a little past its photo; one in pixels reaches far


class _Image(BaseModel):
    id: int | str
    file_name: str
    width: float = Field(gt=0)
    height: float = Field(gt=0)


class _Annotation(BaseModel):
    image_id: int | str
    category_id: int = Field(ge=0)
    bbox: tuple[float, float, float, float]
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
    """The boxes by each text file's path within the folder."""
    truth = Truth()
    for file in label_files(folder):
        if file.name.lower() == _NAMES:
            truth.names = read_names(file, False)
        elif file.suffix.lower() == ".txt":
            lines = enumerate(read_limited(file).split("\n"), 1)
            boxes = [_yolo_box(line, f"{file}, line {number}") for number, line in lines if line.strip()]
            truth.labels[file.relative_to(folder).as_posix()] = Label(boxes=boxes)
    return truth


def _yolo_box(line: str, where: str) -> LabelledBox:
    """A class and a box, perhaps with a confidence; or a class and an outline, of which the box is taken."""
    try:
        category, *values = map(float, line.split())
    except ValueError:
        category, values = -1.0, []
    is_outline = len(values) >= 6 and len(values) % 2 == 0
    if category < 0 or not category.is_integer() or not (is_outline or len(values) in (4, 5)):
        raise UserError(f"{where} is not `CLASS X Y WIDTH HEIGHT`. Correct it, with a point for the decimals.")
    if not all(abs(value) <= _OVERHANG for value in values):
        raise UserError(f"{where} seems to be in pixels. Divide by the photo's width and height, as YOLO's files do.")
    if is_outline:
        corners = min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])
    else:
        across, down, width, height = values[:4]
        corners = across - width / 2, down - height / 2, across + width / 2, down + height / 2
    return LabelledBox(corners=corners, category=int(category))
