"""The `knowledge.*` settings."""

from typing import Literal

from pydantic import Field

from srframe.core import Settings
from srframe.knowledge.embedding import DEFAULT_EMBEDDER


class KnowledgeSettings(Settings):
    embedder: str = Field(
        default=DEFAULT_EMBEDDER, description="A sentence-transformers model; none compares words."
    )
    picked: int = Field(default=2, ge=1, description="Symbols that a round of inference is about.")
    retrieved: int = Field(default=2, ge=0, description="Entries retrieved for each of them.")
    built: int = Field(
        default=4, ge=0, description="Retrieved terms that join the library an evolution."
    )
    tried: int = Field(
        default=120, ge=0, description="Retrieved terms held against the data for that."
    )
    trials: bool = Field(default=True, description="Test terms on the data, and try analogies too.")
    evicted: int = Field(
        default=1, ge=0, description="Composites evicted an evolution, once they abound."
    )
    capacity: int = Field(default=12, ge=1, description="Most composites in the library.")
    samples: int | None = Field(
        default=None,
        ge=1,
        description="Replies for each symbol: 4 from the embedded model, else 1.",
    )
    tries: int = Field(
        default=3, ge=1, description="Tries for one reply, with its errors sent back."
    )
    temperature: float = Field(default=0.7, ge=0, description="Of inference and reflection.")
    reflect: bool = Field(
        default=True, description="Have the model name and explain the best formulas."
    )
    llm_share: float = Field(
        default=0.5,
        gt=0,
        le=1,
        description="No new call once the model has had this share of the time.",
    )
    wait: Literal["auto", "always"] = Field(
        default="auto",
        description="Wait for each round: always, or only in runs with no time limit.",
    )
    learn_r2: float = Field(
        default=0.5, le=1, description="The least R² of a formula worth learning."
    )
