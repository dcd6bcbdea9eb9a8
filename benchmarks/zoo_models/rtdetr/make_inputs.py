"""RT-DETR-L with stand-in weights: a top-k in the middle, and deformable attention after it."""

import torch
from stand_in import learn_statistics, photos
from ultralytics.nn.tasks import RTDETRDetectionModel

torch.manual_seed(0)
batch = photos(320, 320, normalize=False)
model = RTDETRDetectionModel("rtdetr-l.yaml", verbose=False)
head = model.model[-1]
for layer in head.modules():  # those that start at zero would leave the boxes and the sampling untested
    if isinstance(layer, torch.nn.Linear) and not layer.weight.any():
        torch.nn.init.normal_(layer.weight, std=0.01)
# As after training: some detections are confident, and the decoder refines the scores that chose its queries.
head.enc_score_head.weight.data *= 4
head.enc_score_head.bias.data.fill_(-8)
head.dec_score_head[-1].load_state_dict(head.enc_score_head.state_dict())
for layer in head.decoder.layers:
    for branch in layer.self_attn.out_proj, layer.cross_attn.output_proj, layer.linear2:
        branch.weight.data *= 0.2
# With that bias the encoder amplifies rounding as a pretrained ResNet-50 does; with the usual one, three times more.
torch.save({"model": learn_statistics(model, batch, bias=1).half()}, "best.pt")
