"""Hugging Face models with their usual single output."""

import torch
from transformers import AutoConfig, AutoModel, AutoModelForSequenceClassification


class Text(torch.nn.Module):
    def __init__(self, embeds: bool) -> None:
        super().__init__()
        self.embeds, kind = embeds, AutoModel if embeds else AutoModelForSequenceClassification
        self.net = kind.from_config(AutoConfig.from_pretrained("config"))

    def forward(self, input_ids, attention_mask, token_type_ids=None):
        types = {} if token_type_ids is None else {"token_type_ids": token_type_ids}
        result = self.net(input_ids, attention_mask=attention_mask, **types)
        if not self.embeds:
            return result.logits
        mask = attention_mask.unsqueeze(-1).float()
        return (result.last_hidden_state * mask).sum(1) / mask.sum(1).clamp(min=1e-4)
