"""Adam through torch's functional form. Its `Adam` class loads the compiler, for over a second."""

from collections.abc import Iterable

import torch
from torch.optim.adam import adam


class Adam:
    def __init__(self, weights: Iterable[torch.Tensor], learning_rate: float) -> None:
        self._weights, self._learning_rate = list(weights), learning_rate
        self._moments = [
            (torch.zeros_like(own), torch.zeros_like(own), own.new_zeros(()))
            for own in self._weights
        ]

    @property
    def tensors(self) -> list[torch.Tensor]:
        """All that it remembers."""
        return [tensor for own in self._moments for tensor in own]

    def descend(self, loss: torch.Tensor) -> None:
        gradients = torch.autograd.grad(loss, self._weights, allow_unused=True)
        moved = [
            (weights, gradient.contiguous(), *moments)
            for weights, gradient, moments in zip(
                self._weights, gradients, self._moments, strict=True
            )
            if gradient is not None
        ]
        weights, slopes, means, squares, steps = map(list, zip(*moved, strict=True))
        with torch.no_grad():
            adam(
                weights, slopes, means, squares, [], steps, fused=True, lr=self._learning_rate,
                amsgrad=False, beta1=0.9, beta2=0.999, weight_decay=0.0, eps=1e-8, maximize=False,
            )  # fmt: skip
