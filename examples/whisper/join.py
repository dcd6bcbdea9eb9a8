import numpy as np


def transcribe(input_features, encoder, decoder):
    heard, past = encoder(input_features), np.zeros((8, 6, 63, 64))
    tokens = [50258, 50259, 50359, 50363]  # start, English, transcribe, no timestamps
    for at in range(64):
        mask = np.where(np.arange(64) < 63 - at, -1e4, 0).reshape(1, 1, 1, 64)
        logits, past = decoder([[tokens[at]]], [[at]], mask, past, heard)
        if at + 1 == len(tokens):
            tokens.append(logits.argmax())
        if tokens[-1] == 50257:  # the end
            break
    return tokens
