"""The example's inputs: pretrained ResNet-18, and crops of the free photos that scikit-image ships."""

import os
import random
from importlib.util import find_spec
from pathlib import Path

from paritygate.pipeline._support.errors import ToolError, UserError
from paritygate.pipeline._support.files import write_text
from paritygate.pipeline._support.process.spawn import OFFLINE
from paritygate.pipeline._support.progress import working

MODEL = "timm/resnet18.a1_in1k"
PHOTO_FOLDER, CHECKPOINT = Path("photos"), Path("resnet18.pt")
CLASS_NAMES = PHOTO_FOLDER / "classes.txt"
# File, number of crops, and credit as scikit-image gives it.
PHOTOS = [
    ("astronaut.png", 5, "NASA, public domain"),
    ("chelsea.png", 4, "Stefan van der Walt, CC0"),
    ("coffee.png", 5, "Rachel Michetti, CC0"),
    ("rocket.jpg", 4, "SpaceX, public domain"),
    ("camera.png", 4, "Lav Varshney, CC0"),
    ("hubble_deep_field.jpg", 2, "NASA, public domain"),
    ("retina.jpg", 2, "Mikael Häggström, CC0"),
    ("clock_motion.png", 1, "Stefan van der Walt, public domain"),
    ("horse.png", 1, "Andreas Preuss, CC0"),
    ("brick.png", 1, "CC0Textures, CC0"),
    ("gravel.png", 1, "CC0Textures, CC0"),
    ("grass.png", 1, "linolafett, CC0"),
    ("text.png", 1, "Wikipedia's Corner.png, public domain"),
]


def require_extra() -> None:
    if not (find_spec("timm") and find_spec("skimage")):
        raise ToolError("The example needs timm and scikit-image. Install paritygate with its `example` extra.")


def require_free(*paths: Path) -> None:
    for path in filter(os.path.lexists, paths):
        raise UserError(f"{path} exists, and the example would replace it. Move it away, or use a new folder.")


def write_photos(folder: Path, repeats: int = 1) -> None:
    """Each photo whole, then seeded crops of it."""
    from PIL import Image

    spec = find_spec("skimage")
    assert spec and spec.origin
    folder.mkdir(parents=True, exist_ok=True)
    seeded = random.Random(0)
    for name, crops, _ in PHOTOS:
        with Image.open(Path(spec.origin).parent / "data" / name) as stored:
            photo = stored.convert("RGB")
        for crop in range(crops * repeats):
            share = seeded.uniform(0.35, 0.75) if crop else 1.0
            width, height = int(photo.width * share), int(photo.height * share)
            left, top = seeded.randint(0, photo.width - width), seeded.randint(0, photo.height - height)
            piece = photo.crop((left, top, left + width, top + height))
            piece.thumbnail((480, 480))
            piece.save(folder / f"{Path(name).stem}_{crop}.jpg", quality=92)
    credits = "".join(f"- {Path(name).stem}: {credit}\n" for name, _, credit in PHOTOS)
    write_text(folder / "CREDITS.md", f"Crops of photos that ship with scikit-image.\n\n{credits}")


def write_class_names(path: Path) -> None:
    """ImageNet's, as timm has them."""
    from timm.data.imagenet_info import ImageNetInfo

    info = ImageNetInfo("imagenet-1k")
    write_text(path, "".join(f"{one} {info.label_name_to_description(one)}\n" for one in info.label_names()))


def fetch_checkpoint(path: Path) -> None:
    os.environ.update(OFFLINE | {"HF_HUB_VERBOSITY": "error"})
    with working(f"Fetching {MODEL}"):
        import torch
        from huggingface_hub import hf_hub_download
        from safetensors.torch import load_file

        try:
            weights = hf_hub_download(MODEL, "model.safetensors")
        except Exception as error:
            raise ToolError(f"{MODEL} could not be fetched from huggingface.co: {error}") from None
        torch.save(load_file(weights), path)
