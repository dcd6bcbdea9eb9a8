"""Make the example's checkpoint and photos, as a user's own `train` stage would. It runs in examples/."""

from pathlib import Path

from paritygate.pipeline.project.example import fetch_checkpoint, require_extra, write_photos


def run() -> None:
    require_extra()
    write_photos(Path("photos"))
    fetch_checkpoint(Path("resnet18.pt"))
