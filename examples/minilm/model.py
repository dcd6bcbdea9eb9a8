"""MiniLM with the mean pooling that makes it a sentence embedding."""

import torch
from transformers import AutoConfig, AutoModel


class SentenceEncoder(torch.nn.Module):
    def __init__(self, config: str = "config") -> None:
        super().__init__()
        self.bert = AutoModel.from_config(AutoConfig.from_pretrained(config))

    def forward(
        self, input_ids: torch.Tensor, attention_mask: torch.Tensor, token_type_ids: torch.Tensor
    ) -> torch.Tensor:
        tokens = self.bert(input_ids, attention_mask=attention_mask, token_type_ids=token_type_ids).last_hidden_state
        mask = attention_mask.unsqueeze(-1).float()
        return (tokens * mask).sum(1) / mask.sum(1).clamp(min=1e-4)
