"""Writes a stand-in checkpoint, whose head gives each photo a few tags, and photos."""

import torch
from model import Tagger
from safetensors.torch import save_file
from stand_in import photos

torch.manual_seed(0)
model = Tagger().eval()
with torch.no_grad():
    head, logits = model.net.head.fc, model.net(photos(224, 224, normalize=False).flip(1) * 2 - 1)
    gain = 2 / logits.std(0)
    head.weight *= gain[:, None]
    head.bias.copy_((head.bias - logits.mean(0)) * gain - 3)
save_file(model.state_dict(), "tagger.safetensors")
