"""In a build, class numbers may change only where the scores behind them are near a tie."""

import numpy as np
import pytest
import torch
from torch import nn

from paritygate.pipeline.gate.limits import merged_limits
from paritygate.pipeline.gate.reference import saved_reference
from paritygate.pipeline.gate.runs import judge_run
from paritygate.pipeline.standalone.run import ModelRun

ROWS = torch.randn(24, 1, 128, 16, generator=torch.Generator().manual_seed(0))


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.scores, self.table = nn.Linear(16, 50), nn.Embedding(50, 16)
        self.requires_grad_(False)

    def forward(self, x):
        scores = self.scores(x)
        ids = scores.softmax(-1).argmax(-1)
        following = self.scores(self.table(ids)).argmax(-1)
        return {"ids": ids + 1, "best": scores.topk(3)[1], "flags": scores[..., 0].sigmoid() > 0.5, "next": following}


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    run = ModelRun(Tagger(), list(ROWS), {"backend": "mnn", "precision": "fp16"}, tmp_path_factory.mktemp("leads"))
    run._export()
    return run.graphs.model


def outputs(noise):
    model, random = Tagger(), torch.Generator().manual_seed(1)
    noisy = ROWS + noise * torch.randn(ROWS.shape, generator=random)
    return [{name: one.numpy() for name, one in model(row).items()} for row in noisy]


def wrong_outputs(references, got, precision):
    run = judge_run(references, got, range(len(got)), merged_limits(precision))
    return {output.name for output in run.outputs for check in output.checks if not check.passed}


pytestmark = pytest.mark.xdist_group("leads")


def test_scores_that_follow_from_a_decision_give_no_leads(exported):
    assert set(exported.leads[0]) == {"ids", "best", "flags"}


@pytest.mark.parametrize(("precision", "noise"), [("fp16", 0.003), ("int8", 0.02)])
def test_changes_at_ties_pass(exported, precision, noise):
    got = outputs(noise)
    assert any((one["ids"] != other["ids"]).any() for one, other in zip(got, exported.reference, strict=True))
    assert not wrong_outputs(exported.references(), got, precision)


@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_two_random_changes_in_half_the_samples_fail_in_a_build(exported, precision):
    got, random = outputs(0), np.random.default_rng(0)
    for one in got[::2]:
        at = random.choice(128, 2, replace=False)
        one["ids"][0, at] += 7
        one["best"][0, at, 0] += 1
        one["flags"][0, at] ^= True
    assert wrong_outputs(exported.references(), got, precision) == {"ids", "best", "flags"}
    assert "ids" not in wrong_outputs([saved_reference(exported.reference)], got, precision)
