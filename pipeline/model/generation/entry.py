"""The settings of a Hugging Face model that writes text: its parts, its `join`, and that function's arguments."""

from pathlib import Path
from typing import Any

from paritygate.pipeline._support.errors import UserError
from paritygate.pipeline.model.generation.check import OtherCache, cache_shape, difference_from_own, longest_context
from paritygate.pipeline.passes.graphs import MAX_GRAPH_BYTES
from paritygate.schemas.generation import GENERATE, JOIN_ARGS, TRANSCRIBE

CONTEXT, NEW_TOKENS = 1024, 32
_DECODER_OUTPUTS = {"logits": {"kind": "classes"}, "present": {}}
# The keys of generation_config.json that change even a greedy answer, with the values that do not.
_NEUTRAL = {"repetition_penalty": 1, "no_repeat_ngram_size": 0, "num_beams": 1, "min_length": 0, "min_new_tokens": 0}
_NEUTRAL |= dict.fromkeys(["bad_words_ids", "sequence_bias", "forced_bos_token_id", "forced_eos_token_id"], 0)
Entry = dict[str, Any]


def generation_entry(folder: Path, model: Any, prompt_tokens: int) -> Entry:
    """The entry's keys for a causal model or for Whisper, and a `note` if its answers may differ from `generate`'s.

    `prompt_tokens` is the length of the longest sample. `fixed_context` is enough for the samples, where a runtime
    needs a fixed cache. It raises UserError for a model that paritygate's parts do not suit, and changes the model.
    """
    is_whisper, own = model.config.is_encoder_decoder, model.generation_config
    if (size := 4 * model.num_parameters()) > MAX_GRAPH_BYTES and not is_whisper:
        raise UserError(f"{folder} takes {size / 2**30:.1f} GiB in float32, past ONNX's limit of 2 GiB for one part.")
    needed = prompt_tokens + NEW_TOKENS
    context = min(wanted := max(CONTEXT, needed), longest_context(model) or wanted)
    ends = own.eos_token_id if isinstance(own.eos_token_id, list) else [own.eos_token_id]
    arguments: Entry = {"max_new_tokens": context if is_whisper else NEW_TOKENS, "context": context}
    arguments |= {"fixed_cache": False, "end_tokens": [one for one in ends if one is not None]}
    join = TRANSCRIBE if is_whisper else GENERATE
    try:
        arguments |= {"cache_shape": cache_shape(model)} | (_whisper_tokens(own) if is_whisper else {})
        problem = difference_from_own(model, JOIN_ARGS[join].model_validate(arguments))
    except OtherCache as error:
        problem = str(error)
    except Exception as error:  # a model that takes no such cache or mask fails in any way
        problem = f"it fails with {type(error).__name__}: {' '.join(str(error).split())[:170].rstrip('.')}"
    if problem:
        raise UserError(
            f"{folder} writes text token by token, but paritygate's decoder does not suit a {type(model).__name__}: "
            f"{problem}. Run `paritygate init` alone, and write its `parts` and `join` as docs/streams.md shows."
        )
    parts = {"encoder": {"forward": "paritygate:WhisperEncoder"}} if is_whisper else {}
    decoder = {"forward": f"paritygate:{'Whisper' * is_whisper}Decoder", "outputs": _DECODER_OUTPUTS}
    neutral = _NEUTRAL | ({} if is_whisper else {"suppress_tokens": 0, "begin_suppress_tokens": 0})
    ignored = ", ".join(key for key, value in neutral.items() if (getattr(own, key, None) or value) != value)
    return {
        "parts": parts | {"decoder": decoder},
        "join": join,
        "join_args": arguments,
        "outputs": {"text": {"kind": "sequence"}},
        "size": None,
        "arithmetic": "fp32",
        "fixed_context": context if is_whisper else min(needed, context),
        "note": f"The release always takes the likeliest token, and ignores the folder's {ignored}."
        if ignored
        else None,
    }


def _whisper_tokens(own: Any) -> Entry:
    """What Whisper's `generate` begins with, and keeps the model from writing."""
    languages, tasks = (getattr(own, key, None) or {} for key in ("lang_to_id", "task_to_id"))
    language, task = (getattr(own, key, None) for key in ("language", "task"))
    start = [own.decoder_start_token_id]
    if language or task:
        from transformers.models.whisper.tokenization_whisper import TO_LANGUAGE_CODE

        code = language and TO_LANGUAGE_CODE.get(language.lower(), language.lower()).strip("<|>")
        start += [languages[f"<|{code}|>"] if code else None, tasks[task or "transcribe"]]
    else:
        start += [token for _, token in getattr(own, "forced_decoder_ids", None) or []] or [None] * bool(languages)
    if (plain := getattr(own, "no_timestamps_token_id", None)) not in (None, start[-1]):
        start.append(plain)
    return {
        "start_tokens": [one for one in start if one is not None or languages],
        "language_tokens": sorted(languages.values()),
        "never_tokens": list(own.suppress_tokens or []),
        "never_first_tokens": list(own.begin_suppress_tokens or []),
    }
