"""The head is untrained; its logits are scaled so that about one score in a hundred is confident."""

from pathlib import Path

import torch
from model import Detector
from stand_in import learn_statistics, photos, write_photos

torch.manual_seed(0)
model, batch = Detector(pretrained=True), photos(224, 224)
for layer in model.backbone.modules():
    if isinstance(layer, torch.nn.BatchNorm2d):
        layer.num_batches_tracked.fill_(1)  # these have real statistics already
with torch.no_grad():
    logits = learn_statistics(model, batch).scores(model.neck(model.backbone(batch)[0]))
    gain = 2 / logits.std((0, 2, 3))
    model.scores.weight *= gain[:, None, None, None]
    model.scores.bias.copy_((model.scores.bias - logits.mean((0, 2, 3))) * gain - 6)
torch.save(model.state_dict(), "detector.pt")
write_photos(Path("photos"), repeats=4)
