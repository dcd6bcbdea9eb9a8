"""The `join_args` of the `join` functions that paritygate supplies."""

from typing import Annotated

from pydantic import Field

from paritygate.schemas._base import Schema
from paritygate.schemas.params import Count

Token = Annotated[int, Field(ge=0, strict=True)]


class Generation(Schema):
    max_new_tokens: Count
    context: Annotated[int, Field(ge=8, strict=True)] = Field(description="The most tokens of prompt and answer.")
    fixed_cache: Annotated[bool, Field(strict=True)] = False
    end_tokens: list[Token]
    cache_shape: Annotated[list[Count], Field(min_length=3, max_length=3)]


class Transcription(Generation):
    start_tokens: Annotated[list[Token | None], Field(min_length=1)]
    language_tokens: list[Token]
    never_tokens: list[Token]
    never_first_tokens: list[Token]


GENERATE, TRANSCRIBE = "paritygate:generate", "paritygate:transcribe"
JOIN_ARGS: dict[str, type[Generation]] = {GENERATE: Generation, TRANSCRIBE: Transcription}
