"""Published architectures beyond the zoo, through the pipeline at fp16 with default settings.

python -m benchmarks.survey [LIBRARY:NAME ...]     after `make zoo`, which installs their code
"""

import sys
from pathlib import Path

from benchmarks.projects import project
from benchmarks.zoo import print_table

MODELS = {
    "timm": "efficientnet_lite0 ghostnet_100 repvit_m0_9 convnextv2_atto edgenext_xx_small mobilevit_xxs "
    "mobilevitv2_050 efficientvit_b0 levit_128s xcit_nano_12_p16_224 pvt_v2_b0 swin_tiny_patch4_window7_224",
    "torchvision": "squeezenet1_1 shufflenet_v2_x0_5 mobilenet_v3_small deeplabv3_mobilenet_v3_large",
    "ultralytics": "yolov8n-seg yolov8n-pose yolo11n-obb",
    "transformers": "FacebookAI/roberta-base sentence-transformers/all-mpnet-base-v2 "
    "distilbert/distilbert-base-uncased",
}


def survey_project(name: str) -> Path:
    short = name.replace("/", ":").rpartition(":")[2]
    return project(short, "survey", name, short)


def main(names: list[str]) -> None:
    print_table(map(survey_project, names), "paritygate", "build")


if __name__ == "__main__":
    main(sys.argv[1:] or [f"{library}:{name}" for library, names in MODELS.items() for name in names.split()])
