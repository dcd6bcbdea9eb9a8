"""What run.py refuses, and how probes are made from the samples."""

import numpy as np
import pytest
import soundfile
from tokenizers import Tokenizer, models, pre_tokenizers

from paritygate.pipeline.data.samples import Samples
from paritygate.pipeline.probes.inputs import ProbeInputs
from paritygate.pipeline.runtime.contract import Refused, require_accepted
from paritygate.pipeline.runtime.inputs import read_inputs
from paritygate.schemas.contract import Contract, Lengths
from paritygate.schemas.ports import Port
from paritygate.schemas.records import SampleEntry, SampleIndex


def port(name, shape, dtype="float32", **more):
    return Port(name=name, runtime_name=name, shape=shape, dtype=dtype, **more)


def spec_of(*ports, **contract):
    accepts = Contract(types={one.name: one.dtype for one in ports}, **contract).model_dump()
    return {"inputs": [one.model_dump() for one in ports], "accepts": accepts, "state": {}, "sizes": [{}]}


TEXT = spec_of(
    port("ids", [1, "length"], "int32"),
    port("x", [1, "length", 2]),
    dimensions={"length": Lengths(min=4, max=16, step=4, tried=16)},
    sizes=[{"length": 5}],
    values={"ids": (0, 9)},
)


def text(length, **changes):
    return {"ids": np.ones((1, length), int), "x": np.ones((1, length, 2))} | changes


@pytest.mark.parametrize("length", [4, 5, 12, 16])
def test_a_length_of_the_range_or_of_the_list_is_accepted(length):
    assert require_accepted(text(length), TEXT) is None


@pytest.mark.parametrize(
    ("inputs", "said"),
    [
        (text(6), "length=6, but this release takes only length from 4 to 16 in steps of 4; or length=5"),
        (text(20), "length=20"),
        (text(0), r"ids has shape \[1, 0\]"),
        (text(4, x=np.ones((1, 8, 2))), r"x has shape \[1, 8, 2\], but this release takes \[1, 4, 2\]"),
        (text(4, x=np.ones((4, 2))), r"x has shape \[4, 2\]"),
        (text(4, x=np.ones((1, 4, 2), np.uint8)), "x is uint8, but this release takes float32"),
        (text(4, ids=np.ones((1, 4))), "ids is float64, but this release takes int32"),
        (text(4, ids=np.full((1, 4), 10)), "ids holds 10, but this release takes ids from 0 to 9"),
        (text(4, ids=np.full((1, 4), -1)), "ids holds -1"),
    ],
)
def test_any_other_shape_type_or_id_is_refused(inputs, said):
    with pytest.raises(Refused, match=said):
        require_accepted(inputs, TEXT)


def test_a_text_is_cut_only_at_its_tokenizers_limit_and_with_a_note(tmp_path, capsys):
    tokenizer = Tokenizer(models.WordLevel({"?": 0, "a": 1}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.enable_truncation(6)
    tokenizer.save(str(tmp_path / "tokenizer.json"))

    def ids(words, length):
        spec = spec_of(port("ids", [1, length], "int32", tokens="ids"))
        return read_inputs([], [" ".join("a" * words)], spec, tmp_path)["ids"][0].tolist()

    assert ids(3, 4) == [1, 1, 1, 0] and not capsys.readouterr().err
    with pytest.raises(Refused, match="5 tokens, but this release takes 4 at most"):
        ids(5, 4)
    assert ids(9, "length") == [1] * 6 and "9 tokens, and is cut to 6" in capsys.readouterr().err
    assert ids(9, 8) == [1] * 6 + [0] * 2


def test_audio_is_padded_with_a_note_and_never_cut(tmp_path, capsys):
    spec = spec_of(port("audio", [1, 800], sample_rate=8000))
    for length in (400, 801):
        soundfile.write(tmp_path / f"{length}.wav", np.full(length, 0.5), 8000)
    assert read_inputs([tmp_path / "400.wav"], [], spec, tmp_path)["audio"].sum() == 200
    assert "padded with silence to 0.100 s" in capsys.readouterr().err
    with pytest.raises(Refused, match="at most"):
        read_inputs([tmp_path / "801.wav"], [], spec, tmp_path)


def probes_of(tmp_path, ports, samples):
    entries = [SampleEntry(label="", size=0, gated=True, calibrates=True)] * len(samples)
    stored = Samples.write(tmp_path, samples, SampleIndex(inputs=ports, sizes=[{}], entries=entries))
    return ProbeInputs(stored, range(len(samples)))


def test_a_probe_keeps_its_mask_and_its_count_in_step_with_its_length(tmp_path):
    ports = [port("x", [1, "n", 2]), port("mask", [1, "n"], "int64"), port("count", [1], "int64")]
    seeded = np.random.default_rng(0)
    samples = [
        {"x": seeded.standard_normal((1, n, 2), "f"), "mask": np.ones((1, n), int), "count": np.array([n])}
        for n in (6, 9, 4)
    ]
    probes = probes_of(tmp_path, ports, samples)
    for n in (1, 5, 50):
        probe = probes.at({"n": n})
        assert (probe["x"].shape, probe["mask"].tolist(), probe["count"].tolist()) == ((1, n, 2), [[1] * n], [n])
        assert len(np.unique(probe["x"])) == 2 * n and np.array_equal(probe["x"], probes.at({"n": n})["x"])
    assert (probes.shortened()["mask"].sum(), probes.shortened()["count"].item()) == (6, 6)
