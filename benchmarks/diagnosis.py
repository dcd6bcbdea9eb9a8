"""Injects faults into real conversions, and prints how often the cause and the layer are named rightly.

python -m benchmarks.diagnosis [WORD]     only the cases whose line holds WORD
"""

import shutil
import sys
import time
from collections import Counter
from functools import cache

import numpy as np

from benchmarks.projects import WORK, resnet_project
from tests import faults as f
from tests.injection import diagnosed
from tests.project import Project, image_input

BUILDS = {
    "O": ("onnx", "fp32"),
    "n": ("ncnn", "fp32"),
    "N": ("ncnn", "fp16"),
    "8": ("ncnn", "int8"),
    "m": ("mnn", "fp32"),
    "M": ("mnn", "fp16"),
    "W": ("mnn", "int8-weights"),
    "R": ("rknn", "fp16"),
    "Q": ("rknn", "int8"),
}


def one_channel_gain(weights):
    return weights * np.float32([1.6] + [1] * (len(weights) - 1)).reshape(-1, 1, 1, 1)


# Model, fault, its kind, the start of the faulty node's name, and the builds that get it.
CASES = [
    ("resnet18", f.swap_height_and_width, "input_hw_swapped", None, "N8"),
    ("resnet18", f.read_hwc_as_chw, "input_layout", None, "MQ"),
    ("resnet18", f.reverse_channels, "channel_order", None, "8R"),
    ("resnet18", f.renormalize([0.229, 0.224, 0.225], [0.485, 0.456, 0.406]), "normalization", None, "W"),
    ("resnet18", f.renormalize([0.7, 1.3, 0.9], [0.3, -0.2, 0.1]), "normalization", None, "N"),
    ("resnet18", f.change_weights("Conv", 7, np.negative), "operator", "/layer2/layer2.0/downsample", "NQ"),
    ("resnet18", f.change_weights("Conv", 11, f.mirrored), "operator", "/layer3/layer3.0/conv2", "8M"),
    ("resnet18", f.change_weights("Conv", 3, one_channel_gain), "operator", "/layer1/layer1.1/conv1", "n"),
    ("resnet18", f.remove_operator("Relu", 5), "activation", "/layer2/layer2.0/", "M"),
    ("Classifier", f.swap_height_and_width, "input_hw_swapped", None, "OMQ"),
    ("Classifier", f.read_hwc_as_chw, "input_layout", None, "n8"),
    ("Classifier", f.reverse_channels, "channel_order", None, "mW"),
    ("Classifier", f.renormalize([58.4, 57.1, 57.4], [123.7, 116.3, 103.5]), "normalization", None, "N8"),
    ("Classifier", f.renormalize([0.5, 0.5, 0.5], [0.4, 0.0, -0.4]), "normalization", None, "OQ"),
    ("Classifier", f.ignore_input(), "ignores_input", None, "OM8"),
    ("Classifier", f.scale_output(2), "output_scale", None, "NWQ"),
    ("Classifier", f.activate_output("Softmax"), "activation", None, "M8"),
    ("Classifier", f.train_mode, "train_mode", "/stem/", "ONW"),
    ("Classifier", f.overflow("Conv", 1), "non_finite", None, "O"),
    ("Squaring", lambda model: None, "non_finite", "/Mul", "R"),
    ("Classifier", f.change_weights("Conv", 1, f.mirrored), "operator", "/body/", "ON8MRQ"),
    ("Classifier", f.set_attribute("Conv", 3, pads=[2, 2, 0, 0]), "operator", "/neck/", "nWR"),
    ("Classifier", f.replace_operator("Add", 0, "Sub"), "operator", "/Add", "Nm"),
    ("Classifier", f.remove_operator("Relu", 2), "activation", "/depthwise/", "On"),
    ("Faint", f.change_weights("Conv", 1, f.flushed), "weight_underflow", "/second/", "NMR"),
    (
        "Segmenter",
        f.set_attribute("Resize", 0, coordinate_transformation_mode="align_corners"),
        "operator",
        "/up/",
        "NMR",
    ),
    ("Tagger", f.remove_operator("Sigmoid", 0), "activation", None, "NW"),
    ("Tagger", f.activate_output("Sigmoid"), "activation", None, "R8"),
    ("Tagger", f.set_attribute("LayerNormalization", 0, epsilon=0.5), "operator", "/norm/", "NM"),
    ("Yolact", f.set_attribute("Softmax", 0, axis=1), "softmax_axis", "/Softmax", "ON8MR"),
    ("Yolact", f.transpose_output([0, 2, 1]), "output_layout", None, "nWQ"),
    ("Yolact", f.swap_outputs(0, 2), "output_order", None, "O8MR"),
    ("Bert", f.swap_inputs(1, 2), "input_order", None, "OW"),
    ("Bert", f.set_attribute("Softmax", 0, axis=2), "softmax_axis", "/Softmax", "OM"),
    ("Bert", f.change_weights("MatMul Gemm", -1, np.transpose), "operator", "/out/", "NmR"),
    ("Detector", lambda model: None, "quantization", None, "Q"),
]


@cache
def project_of(network):
    if network == "resnet18":
        return resnet_project("resnet18", "diagnosis-resnet18", 32).export()
    shutil.rmtree(WORK / f"diagnosis-{network}", ignore_errors=True)
    project = Project(WORK / f"diagnosis-{network}")
    if network == "Bert":
        return project.create_bert({}).export()
    return project.create(network, {}, image_input((1, 32, 32, 3)) if network == "Tagger" else None).export()


def main(word=""):
    counts, slowest = Counter(), 0.0
    for network, fault, kind, node, builds in CASES:
        for backend, precision in map(BUILDS.get, builds):
            if word not in (line := f"{network} {backend} {precision} {kind} {node or ''}"):
                continue
            project, start = project_of(network), time.monotonic()
            verdict = diagnosed(project, fault, backend, precision)
            slowest = max(slowest, (seconds := time.monotonic() - start) * (network == "resnet18"))
            cause = verdict.causes[0] if verdict.causes else None
            said = cause.kind if cause else "passed"
            outcome = "right" if said == kind else said if said in ("unknown", "passed") else "wrong"
            placed = bool(node and cause and (cause.node or "").startswith(node))
            counts.update({"faults": 1, outcome: 1, "layered": bool(node), "placed": placed})
            print(f"{outcome:8}{line:70} {said:18}{(cause and cause.node) or '':40}{seconds:5.1f} s", flush=True)
            if outcome != "right" or (node and not placed):
                print(f"        {cause and cause.message} {' '.join(verdict.notes)}")
    print(f"\n{counts['faults']} faults: right cause first {counts['right']}, wrong cause {counts['wrong']}, ", end="")
    print(f"unknown {counts['unknown']}, passed the gate {counts['passed']}.")
    print(f"Right layer in {counts['placed']} of {counts['layered']} single-layer faults.")
    print(f"Slowest ResNet-18 case, its conversion and gate included: {slowest:.0f} s.")


if __name__ == "__main__":
    main(*sys.argv[1:])
