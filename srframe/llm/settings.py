"""The `llm.*` settings."""

from typing import Literal
from urllib.parse import urlsplit

from pydantic import Field

from srframe.core.settings import Settings

EMBEDDED = "embedded"
DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
KEY_VARIABLE = "SRFRAME_LLM_API_KEY"

Precision = Literal["auto", "int8", "bfloat16", "float32"]


def is_local(url: str) -> bool:
    return urlsplit(url).hostname in ("localhost", "127.0.0.1", "::1")


class LlmSettings(Settings):
    """How to talk to the model. The address and the model's name are run options."""

    concurrency: int | None = Field(
        default=None,
        ge=1,
        le=256,
        description="Requests in flight: 16 on srframe's server, else 1.",
    )
    timeout: float = Field(default=300, gt=0, description="Seconds for one call, retries included.")
    retries: int = Field(default=3, ge=0, description="Further tries after a passing failure.")
    context: int | None = Field(
        default=None,
        ge=256,
        description="Tokens for prompt and reply: the server's figure, else 4096.",
    )
    max_tokens: int | None = Field(
        default=None, ge=1, description="Replaces each request's own cap."
    )
    constrain: bool = Field(
        default=True, description="Send grammars and schemas where they are taken."
    )
    thinking: bool = Field(default=False, description="Let a reasoning model think first.")
    precision: Precision = Field(default="auto", description="The embedded model's weights.")
    replay: str | None = Field(
        default=None, description="A run whose replies stand in for the model."
    )
