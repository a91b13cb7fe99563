from collections.abc import Callable

import torch


def grad_cam(features: torch.Tensor, score: Callable[[torch.Tensor], torch.Tensor]) -> torch.Tensor:
    """Where `features` [batch, channel, ...] raise each item's `score`: [batch, 1, ...], not negative, not scaled."""
    with torch.enable_grad():
        features = features.detach().requires_grad_()
        (gradient,) = torch.autograd.grad(score(features).sum(), features)
    weights = gradient.mean(tuple(range(2, features.ndim)), keepdim=True)
    return (weights * features.detach()).sum(1, keepdim=True).relu()


def log_odds(logits: torch.Tensor, chosen: torch.Tensor) -> torch.Tensor:
    """The evidence for the classes marked in `chosen` against the rest. Unlike a probability, it does not saturate."""
    return logits.masked_fill(~chosen, -torch.inf).logsumexp(-1) - logits.masked_fill(chosen, -torch.inf).logsumexp(-1)
