"""Make the example's checkpoint and photos, as a user's own `train` stage would. It runs in examples/."""

from paritygate.pipeline.project.example import (
    CHECKPOINT,
    CLASS_NAMES,
    PHOTO_FOLDER,
    fetch_checkpoint,
    require_extra,
    require_free,
    write_class_names,
    write_photos,
)


def run() -> None:
    require_extra()
    require_free(PHOTO_FOLDER, CHECKPOINT)  # DVC has removed those of an earlier run
    write_photos(PHOTO_FOLDER)
    fetch_checkpoint(CHECKPOINT)
    write_class_names(CLASS_NAMES)
