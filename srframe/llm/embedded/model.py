"""A transformers model that reads the cells of a token tree, many sequences in one pass."""

from pathlib import Path
from typing import Any

import torch
from transformers import AttentionInterface, AutoConfig, AutoModelForCausalLM, AutoTokenizer

from srframe.errors import InputError
from srframe.llm.embedded import int8
from srframe.llm.embedded.support import require_support
from srframe.llm.embedded.token_tree import TokenTree

MAX_WINDOW = 8192
CELLS_A_PASS = 256


def _tree_attention(
    module: Any,
    queries: torch.Tensor,
    keys: torch.Tensor,
    values: torch.Tensor,
    attention_mask: None,
    *,
    tree: TokenTree,
    sight: torch.Tensor,
    scaling: float | None = None,
    **_: Any,
) -> tuple[torch.Tensor, None]:
    keys, values = tree.store(module.layer_idx, keys, values)
    attended = torch.nn.functional.scaled_dot_product_attention(
        queries, keys, values, attn_mask=sight, scale=scaling, enable_gqa=True
    )
    return attended.transpose(1, 2), None


AttentionInterface.register("token_tree", _tree_attention)


class PackedModel:
    def __init__(self, folder: Path, device: str = "cpu", precision: str = "auto") -> None:
        if device.startswith("cuda") and not torch.cuda.is_available():
            raise InputError("--device cuda needs a GPU and a CUDA build of torch.")
        self.device = torch.device(device)
        self.precision, self.dtype = _choose_precision(precision, self.device)
        require_support(folder)
        config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
        self.tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        model = AutoModelForCausalLM.from_pretrained(
            folder,
            dtype="auto" if self.precision == "int8" else self.dtype,
            attn_implementation="token_tree",
            use_safetensors=True,
            trust_remote_code=False,
        ).requires_grad_(False)
        if self.precision == "int8":
            int8.quantise(model.base_model, self.dtype)
        # Not model.to(dtype), which would also round the rotary frequencies.
        for parameter in model.parameters():
            parameter.data = parameter.data.to(self.dtype)
        model.to(self.device)
        self._body, self._head = model.base_model, model.get_output_embeddings()
        self.vocabulary: int = self._head.out_features
        self.window: int = min(
            config.max_position_embeddings,
            getattr(config, "sliding_window", None) or MAX_WINDOW,
            MAX_WINDOW,
        )
        ends = model.generation_config.eos_token_id or []
        self.end_tokens: list[int] = list(
            dict.fromkeys([self.tokenizer.eos_token_id, *([ends] if type(ends) is int else ends)])
        )

    @property
    def can_think(self) -> bool:
        return "<think>" in str(self.tokenizer.chat_template)

    def encode(self, messages: list[dict[str, str]], thinks: bool = False) -> list[int]:
        return self.tokenizer.apply_chat_template(
            messages, add_generation_prompt=True, enable_thinking=thinks, return_dict=False
        )

    @torch.inference_mode()
    def read(self, tree: TokenTree) -> None:
        """Run the model over the tree's next unread cells."""
        cells = tree.cells[tree.read : tree.read + CELLS_A_PASS]
        seen = torch.from_numpy(tree.sight(tree.read, tree.read + len(cells))).to(self.device)
        hidden = self._body(
            input_ids=torch.tensor([[cell.token for cell in cells]], device=self.device),
            position_ids=torch.tensor([[cell.position for cell in cells]], device=self.device),
            use_cache=False,
            tree=tree,
            sight=torch.where(seen, 0.0, -torch.inf).to(self.dtype),
        ).last_hidden_state[0]
        for cell, row in zip(cells, hidden, strict=True):
            cell.hidden = row.clone()
        tree.read += len(cells)

    @torch.inference_mode()
    def logits(self, hidden: torch.Tensor, tokens: torch.Tensor | None = None) -> torch.Tensor:
        """The logits of all tokens, or of the given ones only."""
        rows = slice(None) if tokens is None else tokens.to(self.device)
        bias = None if self._head.bias is None else self._head.bias[rows]
        return torch.nn.functional.linear(hidden, self._head.weight[rows], bias).float().cpu()


def _choose_precision(precision: str, device: torch.device) -> tuple[str, torch.dtype]:
    """The weights' precision, and the type of the values between layers."""
    has_int8 = device.type == "cpu" and int8.is_supported()
    if precision == "auto":
        precision = "int8" if has_int8 else "bfloat16"
    if precision != "int8":
        return precision, getattr(torch, precision)
    if not has_int8:
        raise InputError("int8 needs an x86 processor with AVX2. Use bfloat16 or float32.")
    return precision, torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32
