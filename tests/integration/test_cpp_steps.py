"""The C++ that needs no runtime, against the Python that ships, which calls Pillow and OpenCV themselves."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

from paritygate.pipeline._support.errors import ToolError
from paritygate.pipeline.backends.rknn.convert import device_interface
from paritygate.pipeline.judge.bundling.cpp_steps import Case
from paritygate.schemas.ports import Interface
from tests.cpp import described, port, project_of, step_check
from tests.project import COMPILER, MEAN, STD

NOTHING = [{"y": np.zeros((1, 1), np.float32)}]
SIZES = [
    (1, 1),
    (2, 900),
    (700, 3),
    (37, 53),
    (48, 64),
    (24, 32),
    (12, 16),
    (300, 211),
    (211, 300),
    (640, 40),
    (25, 33),
]
AWKWARD = ['a "b" \\ ??/ */ %s', "línea\nnueva", "猫", "", "#include <x>", "f"]


def test_every_resize_is_exact(tmp_path):
    fits = itertools.cycle(
        [
            {"resize": "stretch", "color": "bgr", "mean": MEAN, "std": STD},
            {"resize": "center_crop", "crop_fraction": 0.875},
            {"resize": "letterbox", "pad_value": 7},
            {"resize": "stretch_crop", "crop_fraction": 0.7, "align": "center_floor"},
            {"resize": "letterbox", "align": "top_left"},
        ]
    )
    ways = itertools.product(
        [[1, 3, 24, 32], [2, 31, 17, 1]], ["nearest", "bilinear", "bicubic", "lanczos"], [True, False]
    )
    inputs = [
        port(
            f"image {at}",
            shape,
            interpolation=name,
            antialias=smooth,
            **(fit if shape[1] == 3 else {"resize": fit["resize"]}),
        )
        for at, ((shape, name, smooth), fit) in enumerate(zip(ways, fits, strict=False))
    ]
    lengths = {"min": 16, "max": 200, "step": 8, "tried": 200}
    inputs += [
        port("own size", [1, 3, "h", "w"], resize="letterbox", antialias=False),
        port("line", [1, 3, 16, "length"], resize="stretch"),
        port("square", [1, "side", "side", 3], resize="center_crop"),
    ]
    dimensions = {
        "h": lengths,
        "w": lengths | {"max": None},
        "length": lengths | {"remainders": [1, 4]},
        "side": lengths,
    }
    accepts = {"dimensions": dimensions}
    bundle = described(inputs, [port("y", [1, 1])], accepts, sizes=[dict.fromkeys(dimensions, 32)])
    check, random = step_check(bundle, tmp_path), np.random.default_rng(0)
    for at, (height, width) in enumerate(SIZES * 2):
        photo = random.integers(0, 256, (height, width, 1 if at % 4 == 3 else 3), np.uint8)
        assert check.require_same(Case({one.name: photo // 128 * 255 if at % 2 else photo for one in inputs}, NOTHING))


def columns(output, axis, *indices):
    return {"output": output, "axis": axis, "indices": list(range(*indices))}


def detector(**settings):
    plain = {"xyxy": False, "in_shares": False, "logits": False, "background": None, "objectness": False}
    return {"kind": "detections", **plain, "numbers": None, "threshold": 0.25, "overlap": 0.5, "most": 20} | settings


def scoring(kind, axis, values="logits", **settings):
    return {"kind": kind, "axis": axis, "values": values} | settings


SHAPES = {
    "class": [1, 7],
    "answers": [1, 1],
    "tokens": [1, 9, 6],
    "ids": [1, 3],
    "tags": [1, 6],
    "ctc": [30, 1, 6],
    "numbers": [1, 12],
    "mask": [1, 4, 9, 13],
    "planes": [1, 9, 13, 2],
    "yolo": [1, 11, 200],
    "prototypes": [1, 4, 6, 8],
    "pose": [1, 200, 14],
    "logits": [1, 30, 4],
    "boxes": [1, 30, 4],
    "listed": ["rows", 6],
    "2 plain": [1, 2, 3],
}
DECODERS = {
    "class": scoring("classes", 1),
    "answers": scoring("classes", 1, threshold=0.3),
    "tokens": scoring("classes", 2, "probabilities", many=True),
    "ids": scoring("classes", 1, "numbers"),
    "tags": scoring("labels", 1, threshold=0),
    "ctc": scoring("sequence", 2, blank=0),
    "numbers": scoring("sequence", 1, "numbers", blank=1),
    "mask": scoring("mask", 1),
    "planes": scoring("mask", 3, threshold=0.2),
    "yolo": detector(
        boxes=columns("yolo", 1, 4),
        scores=columns("yolo", 1, 4, 7),
        coefficients=columns("yolo", 1, 7, 11),
        prototypes="prototypes",
    ),
    "pose": detector(
        boxes=columns("pose", 2, 4),
        scores=columns("pose", 2, 4, 8),
        objectness=True,
        keypoints=columns("pose", 2, 8, 14),
        keypoint_values=3,
    ),
    "logits": detector(
        boxes=columns("boxes", 2, 4), scores=columns("logits", 2, 4), logits=True, background=3, in_shares=True
    ),
    "listed": detector(
        boxes=columns("listed", 1, 4), scores=columns("listed", 1, 4, 5), numbers=columns("listed", 1, 5, 6), xyxy=True
    )
    | {"overlap": None},
}


def random_outputs(random, rows):
    outputs = {
        name: random.normal(size=[rows if one == "rows" else one for one in shape]) for name, shape in SHAPES.items()
    }
    outputs |= {name: random.random(outputs[name].shape).round(2) for name in ("tokens", "boxes", "pose", "listed")}
    outputs |= {name: random.integers(0, 4, outputs[name].shape) for name in ("ids", "numbers")}
    outputs["yolo"][:, :7] = random.random((7, 200)).round(2)
    outputs["yolo"][:, :4] *= 32
    outputs["pose"][..., [0, 1, 2, 3, 8, 9, 11, 12]] *= 32
    outputs["listed"] *= [32, 32, 32, 32, 1, 5]
    outputs["2 plain"][0, 0, 0] = -np.inf
    return {name: one.astype(np.float32) if one.dtype.kind == "f" else one for name, one in outputs.items()}


@pytest.mark.parametrize("fit", ["letterbox", "center_crop"])
def test_every_decoder_gives_pythons_answers_whatever_the_names_hold(fit, tmp_path):
    names = dict.fromkeys(["class", "tokens", "tags", "mask", "yolo"], AWKWARD)
    names["ctc"] = ["<pad>", "a", "▁é", '"', " ", "</s>"]
    inputs, outputs = (
        [port("pixels", [1, 3, 24, 32], resize=fit)],
        [port(*one) for one in SHAPES.items() if one[0] != "listed"],
    )
    outputs.append(port("listed", SHAPES["listed"]))
    bundle = described(inputs, outputs, decoders=DECODERS, names=names, model="image")
    check, random = step_check(bundle, tmp_path), np.random.default_rng(0)
    for rows, size in enumerate(SIZES):
        photo = random.integers(0, 256, (*size, 3), np.uint8)
        assert check.require_same(Case({"pixels": photo}, [random_outputs(random, rows)]))
    assert check.require_same(Case({"pixels": np.ones((1, 3, 24, 32), np.float32)}, [random_outputs(random, 4)]))


@pytest.mark.parametrize("decoders", [{}, {"y": scoring("classes", 1)}])
def test_a_photo_that_fills_a_batch_has_one_answer(decoders, tmp_path):
    outputs = [port("y", [4, 3]), port("later", [2, 4, 3]), port("single", [1])]
    outputs[2] = outputs[2].model_copy(update={"shape": [], "batch_index": 0})
    bundle = described([port("image", [4, 3, 8, 8], resize="stretch")], outputs, decoders=decoders)
    check, random = step_check(bundle, tmp_path), np.random.default_rng(0)
    replayed = [{one.name: np.asarray(random.random(one.shape, np.float32)) for one in outputs}]
    for image in random.integers(0, 256, (9, 9, 3), np.uint8), random.random((4, 3, 8, 8), np.float32):
        assert check.require_same(Case({"image": image}, replayed))


def test_it_feeds_the_state_back_and_refuses_what_run_py_refuses(tmp_path):
    inputs = [port("frames", [1, "n", "m"]), port("ids", [1, "n"], "int64"), port("state", [1, 2])]
    lengths = {"min": 2, "max": 9, "tried": 9}
    accepts = {"dimensions": {"n": lengths, "m": lengths}, "sums": {"m": {"of": ["n"], "plus": 1}}}
    accepts |= {"values": {"ids": (0, 9)}, "sizes": [{"n": 20, "m": 2}]}
    settings = {"state": {"state": "next"}, "sizes": [{"n": 2, "m": 3}], "decoders": {"y": scoring("classes", 1)}}
    bundle = described(inputs, [port("y", [1, 3]), port("next", [1, 2])], accepts, **settings)
    check, random = step_check(bundle, tmp_path), np.random.default_rng(0)
    steps = [{"y": random.random((1, 3), np.float32), "next": random.random((1, 2), np.float32)} for _ in range(3)]
    accepted = [(2, 3, 0), (8, 9, 9), (20, 2, 1)]
    for n, m, token in [*accepted, (9, 10, 1), (1, 2, 1), (4, 4, 1), (2, 3, 10), (2, 3, -1)]:
        given = {"frames": random.random((3, 1, n, m), np.float32), "ids": np.full((3, 1, n), token)}
        assert check.require_same(Case(given, steps)) == ((n, m, token) in accepted)


def test_rknn_is_fed_plain_pixels_channels_last_even_for_a_tensor(tmp_path):
    source = [port("image", [1, 3, 6, 7], mean=MEAN, std=STD, color="bgr"), port("map", [1, 2, 5, 4])]
    inputs = device_interface(Interface(inputs=source, outputs=[]), {}).inputs
    bundle = described(inputs, [port("y", [1, 1])], {"types": {"image": "float32", "map": "float32"}}, backend="rknn")
    check, random = step_check(bundle, tmp_path, compiler=[COMPILER["CXX"], "-Werror"]), np.random.default_rng(0)
    for image in random.integers(0, 256, (9, 9, 3), np.uint8), random.standard_normal((1, 3, 6, 7), np.float32):
        assert check.require_same(Case({"image": image, "map": random.random((1, 2, 5, 4), np.float32)}, NOTHING))


@pytest.mark.parametrize(
    ("file", "right", "wrong", "said"),
    [
        ("src/description.cpp", "Filter::bilinear;", "Filter::bilinear; input.recipe.pad_value = 1;", "prepares"),
        ("src/model.cpp", '"dog"', '"cow"', "decodes other answers"),
        ("src/model.cpp", "decoder.axis", "decoder.axes", "does not compile .*axes"),
    ],
)
def test_the_check_names_a_step_that_differs(file, right, wrong, said, tmp_path):
    settings = {"decoders": {"y": scoring("classes", 1)}, "names": {"y": ["cat", "dog"]}}
    bundle = described([port("image", [1, 3, 8, 8], resize="letterbox", pad_value=0)], [port("y", [1, 2])], **settings)
    project = project_of(bundle)
    text = project.files[file].replace("input.recipe.pad_value = 0;", "")
    project = replace(project, files=project.files | {file: text.replace(right, wrong)})
    case = Case({"image": np.zeros((4, 9, 3), np.uint8)}, [{"y": np.float32([[0, 1]])}])
    with pytest.raises(ToolError, match=said):
        step_check(bundle, tmp_path, project, [COMPILER["CXX"]]).require_same(case)
