"""Packed sequences, istft and a bicubic resize to a dynamic size, released and compared with PyTorch."""

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from paritygate.pipeline._support.errors import ToolError
from tests.sources import Function, assert_right, convert, drawn


def sequences(*lengths):
    return [(x, torch.tensor([length])) for (x,), length in zip(drawn(len(lengths), 1, 6, 8), lengths, strict=True)]


def packed(kind, finish, **settings):
    def forward(net, x, lengths):
        return finish(*net.layer(pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)))

    torch.manual_seed(0)
    return Function(forward, layer=kind(8, 4, batch_first=True, bidirectional=True, **settings)).eval()


def everything(sequence, states):
    padded, lengths = pad_packed_sequence(sequence, True, -2.0, 6)
    return padded / lengths[:, None, None], *states


def last_state(sequence, state):
    return torch.cat([state[0], state[1]], 1)


SAMPLES, UNSEEN = sequences(*[6, 5, 3] * 4), sequences(1, 2, 4, 6)


@pytest.mark.parametrize("backend", ["ncnn", "mnn"])
def test_a_packed_lstm_heeds_its_lengths(backend, tmp_path):
    model = packed(nn.LSTM, everything, num_layers=2)
    assert_right(convert(model, SAMPLES, backend, tmp_path), model, UNSEEN, tmp_path)


def test_only_the_last_state_of_a_packed_gru_reaches_rknn(tmp_path):
    result = convert(packed(nn.GRU, last_state), SAMPLES, "rknn", tmp_path, "fp16")
    assert result.passed and "sequence_lengths" in result.manifest.targets["rknn"].repairs, result


def test_the_cause_is_the_runtimes_layer_and_the_fix_works(tmp_path):
    model = packed(nn.LSTM, lambda sequence, states: last_state(sequence, states[0]))
    (cause,) = convert(model, SAMPLES, "mnn", tmp_path, skip_repairs=["sequence_lengths"], route="simplified").causes
    assert "LSTM does not heed the lengths" in cause.message
    assert_right(convert(model, SAMPLES, "mnn", tmp_path, route="simplified"), model, UNSEEN, tmp_path)


def test_a_missing_total_length_is_named(tmp_path):
    model = packed(nn.GRU, lambda sequence, _: pad_packed_sequence(sequence, True)[0].mean(1))
    (cause,) = convert(model, SAMPLES, "mnn", tmp_path).causes
    assert cause.kind == "packed_lengths" and "total_length" in cause.fix


def vocoder(spectrum):
    def forward(net, x):
        return torch.istft(spectrum(*net.layer(x).transpose(1, 2).chunk(2, 1)), 16, 4, window=net.window)

    return Function(forward, layer=nn.Linear(8, 18), window=torch.hann_window(16))


def test_istft_takes_any_number_of_frames(tmp_path):
    model = vocoder(lambda level, phase: level.exp() * torch.exp(1j * phase))
    result = convert(model, drawn(6, 1, 9, 8) + drawn(7, 1, 12, 8), "ncnn", tmp_path)
    assert_right(result, model, drawn(1, 1, 4, 8) + drawn(1, 1, 31, 8), tmp_path)


def test_istft_after_an_unknown_complex_operation_is_refused_by_name(tmp_path):
    model = vocoder(lambda real, imaginary: torch.complex(real, imaginary).sin())
    with pytest.raises(ToolError, match=r"(?s)istft \(.*line \d+\).*torch\.complex\(real, imaginary\)"):
        convert(model, drawn(12, 1, 9, 8), "mnn", tmp_path, export={"exporter": "torchscript"})


def test_a_bicubic_resize_takes_any_size_on_mnn(tmp_path):
    def forward(net, x):
        table = F.interpolate(net.table, x.shape[2:], mode="bicubic", align_corners=True)
        return F.interpolate(x + table, scale_factor=1.5, mode="bicubic")

    model = Function(forward, table=torch.randn(1, 3, 5, 5))
    result = convert(model, drawn(6, 1, 3, 8, 6) + drawn(7, 1, 3, 4, 9), "mnn", tmp_path)
    assert_right(result, model, drawn(1, 1, 3, 3, 17) + drawn(1, 1, 3, 40, 5), tmp_path)
