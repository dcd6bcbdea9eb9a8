import torch
from transformers import DynamicCache, EncoderDecoderCache


def encoder(model, features):
    hidden, layers = model.model.encoder(features).last_hidden_state, model.model.decoder.layers
    heard = [project(hidden) for one in layers for project in (one.encoder_attn.k_proj, one.encoder_attn.v_proj)]
    return torch.cat(heard).unflatten(2, (6, 64)).transpose(1, 2)


def decoder(model, token, position, mask, past, heard):
    own, cross = (DynamicCache([(x[i : i + 1], x[i + 1 : i + 2]) for i in (0, 2, 4, 6)]) for x in (past, heard))
    cache = EncoderDecoderCache(own, cross)
    logits = model(None, None, token, mask, (heard[0],), cache, decoder_position_ids=position, use_cache=True).logits
    return logits[0], torch.cat([half[:, :, 1:] for layer in own.layers for half in (layer.keys, layer.values)])
