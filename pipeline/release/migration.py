"""Bringing the manifest of an earlier release up to date, so that no other code needs to know its age."""

from paritygate.pipeline.gate.verdicts import set_headline
from paritygate.schemas.manifest import Manifest


def migrated(manifest: Manifest) -> Manifest:
    """Changes the manifest in place, and returns it. The file stays as it is."""
    for model in manifest, *manifest.parts.values():
        for target in model.targets.values():
            if target.gate.error_on is None:  # up to 0.8, its figures were this computer's and not the worst place's
                set_headline(target.gate)
    return manifest
