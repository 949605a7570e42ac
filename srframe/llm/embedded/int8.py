"""Linear layers with 8-bit weights and inputs, on oneDNN's x86 kernels.

A few input channels of a language model are huge, and would leave the others no resolution. So
inputs and weights are first turned by the same Hadamard matrix: the product is unchanged, and
the large values are spread over a block of channels.
"""

import torch

BLOCK = 64
TYPICAL_ROWS = 16
PIECE = 1 << 17


def is_supported() -> bool:
    capability = torch.backends.cpu.get_cpu_capability()
    return torch.backends.mkldnn.is_available() and capability in ("AVX2", "AVX512")


def quantise(module: torch.nn.Module, dtype: torch.dtype) -> None:
    """Replace the module's linear layers. `dtype` is that of the values between them."""
    turn = torch.ones(1, 1)
    while len(turn) < BLOCK:
        turn = torch.kron(turn, torch.tensor([[1.0, 1.0], [1.0, -1.0]]))
    turn = (turn / BLOCK**0.5).to(dtype)
    levels = 127 if _sums_exactly() else 63
    for parent in [part for part in module.modules() if not isinstance(part, torch.nn.Linear)]:
        for name, child in list(parent.named_children()):
            if isinstance(child, torch.nn.Linear) and child.in_features % BLOCK == 0:
                setattr(parent, name, Int8Linear(child, turn, levels))


class Int8Linear(torch.nn.Module):
    def __init__(self, linear: torch.nn.Linear, turn: torch.Tensor, levels: int) -> None:
        super().__init__()
        self.turn, self.bias = turn, linear.bias
        weights = torch.empty_like(linear.weight, dtype=torch.int8)
        steps = torch.empty(len(weights), 1)
        # In pieces that fit the processor's cache.
        size = max(PIECE // linear.in_features, 1)
        for rows in (slice(start, start + size) for start in range(0, len(weights), size)):
            piece, steps[rows] = _in_steps(linear.weight[rows].to(turn.dtype), turn, levels)
            weights[rows] = piece.round_()
        self.product = _Product(weights, steps.flatten())

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        rows, steps = _in_steps(inputs.reshape(-1, inputs.shape[-1]), self.turn, 127)
        # The cast truncates, so the half rounds.
        outputs = self.product(rows.add_(128.5).to(torch.uint8)).mul_(steps)
        outputs = outputs.to(inputs.dtype).view(*inputs.shape[:-1], -1)
        return outputs if self.bias is None else outputs + self.bias


class _Product:
    """Multiplies unsigned rows, whose zero is 128, by signed weights. Signed rows are very slow."""

    def __init__(self, weights: torch.Tensor, steps: torch.Tensor) -> None:
        self.packed = torch.ops.onednn.qlinear_prepack(weights, [TYPICAL_ROWS, weights.shape[1]])
        self.steps, self.zeros = steps, torch.zeros(len(steps), dtype=torch.long)

    def __call__(self, rows: torch.Tensor) -> torch.Tensor:
        return torch.ops.onednn.qlinear_pointwise.default(
            rows, 1.0, 128, self.packed, self.steps, self.zeros,
            None, 1.0, 0, torch.float32, "none", [], "",
        )  # fmt: skip


def _in_steps(
    rows: torch.Tensor, turn: torch.Tensor, levels: int
) -> tuple[torch.Tensor, torch.Tensor]:
    """The turned rows in units of their own step, at most `levels` in size, and the steps."""
    turned = (rows.reshape(-1, BLOCK) @ turn).view(rows.shape).float()
    steps = turned.abs().amax(dim=1, keepdim=True).clamp_(min=1e-20).div_(levels)
    return turned.div_(steps), steps


def _sums_exactly() -> bool:
    """Processors without VNNI add pairs of products in 16 bits, which full weights overflow."""
    product = _Product(torch.full((BLOCK, BLOCK), 127, dtype=torch.int8), torch.ones(BLOCK))
    sums = product(torch.full((TYPICAL_ROWS, BLOCK), 255, dtype=torch.uint8))
    return bool((sums == BLOCK * 127 * 127).all())
