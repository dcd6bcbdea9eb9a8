"""Published architectures beyond the zoo, through the pipeline at fp16 with default settings.

python -m benchmarks.survey [LIBRARY:NAME ...]     after `make zoo`, which installs their code
"""

import sys

from benchmarks.projects import project, run
from benchmarks.zoo import TARGETS, cell

MODELS = {
    "timm": "efficientnet_lite0 ghostnet_100 repvit_m0_9 convnextv2_atto edgenext_xx_small mobilevit_xxs "
    "mobilevitv2_050 efficientvit_b0 levit_128s xcit_nano_12_p16_224 pvt_v2_b0 swin_tiny_patch4_window7_224",
    "torchvision": "squeezenet1_1 shufflenet_v2_x0_5 mobilenet_v3_small deeplabv3_mobilenet_v3_large",
    "ultralytics": "yolov8n-seg yolov8n-pose yolo11n-obb",
    "transformers": "FacebookAI/roberta-base sentence-transformers/all-mpnet-base-v2 "
    "distilbert/distilbert-base-uncased",
}


def main(names: list[str]) -> None:
    print("| model | " + " | ".join(TARGETS) + " |\n|" + "---|" * (len(TARGETS) + 1))
    cells = []
    for name in names:
        short = name.replace("/", ":").rpartition(":")[2]
        folder = project(short, "survey", name, short)
        log = run(folder, "paritygate", "build", check=False).stdout
        (folder / "repro.log").write_text(log, encoding="utf-8")
        cells += [cell(folder, short, target, log) for target in TARGETS]
        print(f"| {short} | {' | '.join(cells[-len(TARGETS) :])} |", flush=True)
    print(f"\n{sum(text.startswith('pass') for text in cells)} of {len(cells)} pass at fp16.")


if __name__ == "__main__":
    main(sys.argv[1:] or [f"{library}:{name}" for library, names in MODELS.items() for name in names.split()])
