"""Which models the embedded server can run, told from their small files alone."""

from pathlib import Path
from typing import Any

from srframe.errors import InputError

# Settings of architectures whose attention, weights or output are not the plain ones computed here.
_UNUSUAL = (
    "attn_logit_softcapping", "final_logit_softcapping", "logit_scale", "logits_scaling",
    "is_encoder_decoder", "text_config", "quantization_config",
)  # fmt: skip


def require_support(folder: Path) -> None:
    """Raise unless the folder's configuration is that of a chat model with plain attention."""
    if fault := _fault(folder):
        raise InputError(
            f"The embedded server cannot run this model: {fault}. It takes chat models with plain "
            "attention, such as SmolLM2, Llama or Qwen. Serve this one with Ollama or llama.cpp, "
            "and pass --llm URL."
        )


def _fault(folder: Path) -> str | None:
    from transformers import MODEL_FOR_CAUSAL_LM_MAPPING, AutoConfig

    if not (folder / "config.json").is_file():
        return "it has no config.json"
    try:
        config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
    except (OSError, ValueError):
        return "transformers does not know its architecture"
    kind: Any = MODEL_FOR_CAUSAL_LM_MAPPING.get(type(config), None)
    layers = set(getattr(config, "layer_types", None) or ()) - {"full_attention"}
    unusual = [*sorted(layers), *(name for name in _UNUSUAL if getattr(config, name, None))]
    if unusual:
        return f"its architecture, {config.model_type}, has {', '.join(unusual)}"
    if kind is None or not kind.is_backend_compatible():
        return f"its architecture is {config.model_type}"
    templates = [*folder.glob("chat_template.*"), *folder.glob("tokenizer_config.json")]
    if not any(
        path.stem == "chat_template" or b'"chat_template"' in path.read_bytes()
        for path in templates
    ):
        return "it has no chat template"
    return None
