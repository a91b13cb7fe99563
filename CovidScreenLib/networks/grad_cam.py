from collections.abc import Callable

import torch


def grad_cam(features: torch.Tensor, score: Callable[[torch.Tensor], torch.Tensor]) -> torch.Tensor:
    """Where `features` [batch, channel, ...] raise each item's `score`: [batch, 1, ...], not negative, not scaled."""
    with torch.enable_grad():
        features = features.detach().requires_grad_()
        (gradient,) = torch.autograd.grad(score(features).sum(), features)
    # Grad-CAM averages the gradient over the map. After global pooling that changes nothing, but before a dense layer
    # that sees each place apart it lights up places that the network did not use.
    return (gradient * features.detach()).sum(1, keepdim=True).relu()


def log_odds(logits: torch.Tensor, chosen: torch.Tensor) -> torch.Tensor:
    """The evidence for the classes marked in `chosen` against the rest. Unlike a probability, it does not saturate."""
    return logits.masked_fill(~chosen, -torch.inf).logsumexp(-1) - logits.masked_fill(chosen, -torch.inf).logsumexp(-1)
