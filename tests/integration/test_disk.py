"""Of a large set's outputs, only the reference's stay on disk."""

from tests.project import image_input, targets


def test_only_the_reference_is_kept_whole(project):
    project.create("Segmenter", targets("mnn", "rknn"), image_input((1, 3, 48, 48)), photos=64, test_vectors=False)
    first = project.release()
    stored = [file for file in (project / "artifacts").rglob("*.bin") if file.name != "samples.bin"]
    reference = (project / "artifacts/net/export/output/reference.bin").stat().st_size
    assert sum(file.stat().st_size for file in stored) < 1.5 * reference
    assert first.targets["mnn"].gate.error_from_previous > 0

    verdict = project.verdict("rknn")
    assert project.target("rknn") == verdict  # from a second build, since the recording is gone
