"""Files of text and of sound, as people save them."""

import numpy as np
import pytest
import soundfile

from paritygate import ToolError, UserError
from paritygate.pipeline._support import extras
from paritygate.pipeline.data.decode import read_audio
from paritygate.pipeline.data.texts import read_texts

PAIRS = [["who, then?", "café one"], ["why", "two"]]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "who, then?\tcafé one\nwhy\ttwo\n"),
        ("a.txt", "\ufeffwho, then?\tcafé one\r\n\r\nwhy\ttwo"),
        ("a.tsv", "Query\tPassage\tLabel\nwho, then?\tcafé one\t1\nwhy\ttwo\t0\n"),
        ("a.tsv", "who, then?\tcafé one\t1\nwhy\ttwo\t0\n"),
        ("a.csv", 'id,question,context\n1,"who, then?",café one\n2,why,two\n'),
        ("a.CSV", "\ufeffquery;passage\r\nwho, then?;café one\r\n;\r\nwhy;two\r\n"),
        ("a.csv", "sep=;\nMy export;\n\nquery;passage\nwho, then?;café one\nwhy;two"),
        ("a.csv", ',premise,hypothesis\n0,"who, then?",café one\n1,why,two\n'),
        ("a.jsonl", '{"text": "who, then?", "text_pair": "caf\\u00e9 one", "label": 1}\n["why", "two"]\n'),
    ],
)
def test_pairs_read_the_same_in_every_form(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    assert [texts for _, texts in read_texts(tmp_path / name)] == PAIRS


TEXTS = ["it was a fine day", "the train is late again", "what a waste of time", "I would go there again"]


def table(tmp_path, header, others, name="a.csv"):
    rows = [f"{text},{other}" for text, other in zip(TEXTS, others, strict=True)]
    (tmp_path / name).write_text("\n".join([header, *rows]))
    return tmp_path / name


@pytest.mark.parametrize(
    ("header", "others"),
    [
        ("Review Text,Rating", "1234"),
        ("", "1234"),
        ("Review,Stars", ["NaN", 1, 2, 3]),
        ("Reviews\nText,mood", "abab"),
        ("sentence,label", "abab"),
    ],
)
def test_the_only_column_that_can_be_text_is_taken(tmp_path, header, others):
    assert [texts for _, texts in read_texts(table(tmp_path, header, others))] == [[text] for text in TEXTS]


@pytest.mark.parametrize(
    ("header", "others", "column"),
    [
        ("tweet,sentiment", "abab", "Tweet"),
        ("text,answer", TEXTS, "text"),
        ("Frage,Antwort", TEXTS, "Frage"),
        ("", "abab", 1),
    ],
)
def test_a_column_of_text_that_cannot_be_told_is_asked_for(tmp_path, header, others, column):
    with pytest.raises(UserError, match="Set the model's `columns`"):
        read_texts(path := table(tmp_path, header, others))
    assert [texts for _, texts in read_texts(path, [column])] == [[text] for text in TEXTS]


def test_keys_of_json_that_cannot_be_told_are_asked_for(tmp_path):
    (path := tmp_path / "a.jsonl").write_text('{"tweet": "one", "mood": "good"}')
    with pytest.raises(UserError, match="Set the model's `columns`"):
        read_texts(path)
    assert read_texts(path, ["tweet"]) == [(1, ["one"])]


@pytest.mark.parametrize(
    ("name", "data", "said"),
    [
        ("a.txt", "one\ntwo".encode("utf-16"), "not UTF-8"),
        ("a.txt", b"one\ttwo\tthree\n", "not clear which holds the text"),
        ("a.csv", b"hello, world\nit is me\nand you", "line 2 has 1 cells"),
        ("a.jsonl", b'{"text": "one"}\n{"text": ', "line 2 is not JSON"),
        ("a.csv", b'text\n"one\ntwo\n', "Close each quote"),
    ],
)
def test_text_that_cannot_be_read_names_the_cause(tmp_path, name, data, said):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(UserError, match=said):
        read_texts(tmp_path / name)


def tone(rate):
    return 0.5 * np.sin(2 * np.pi * 440 * np.arange(rate // 4) / rate)


@pytest.mark.parametrize(
    ("name", "rate", "channels", "subtype"),
    [
        ("a.wav", 16000, 1, "PCM_16"),
        ("a.WAV", 44100, 2, "PCM_24"),
        ("a.flac", 48000, 2, None),
        ("a.wav", 8000, 1, "FLOAT"),
    ],
)
def test_audio_reads_the_same_at_any_rate_depth_and_width(tmp_path, name, rate, channels, subtype):
    soundfile.write(tmp_path / name, np.tile(tone(rate)[:, None], channels), rate, subtype)
    np.testing.assert_allclose(read_audio(tmp_path / name, 16000)[200:-200], tone(16000)[200:-200], atol=2e-3)


def test_a_file_that_is_no_audio_and_a_missing_extra_are_named(tmp_path, monkeypatch):
    (tmp_path / "a.wav").write_text("<html>")
    with pytest.raises(UserError, match=r"a\.wav"):
        read_audio(tmp_path / "a.wav", 16000)
    monkeypatch.setattr(extras, "find_spec", lambda name: name != "soxr")
    with pytest.raises(ToolError, match=r"pip install soxr.*`audio` extra"):
        read_audio(tmp_path / "a.wav", 16000)
