"""The networks do without scipy, which has these."""

import numpy as np
from numpy.typing import NDArray


def log_softmax(logits: NDArray) -> NDArray[np.float64]:
    logits = logits.astype(np.float64)
    return logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True)


def softmax(logits: NDArray) -> NDArray[np.float64]:
    return np.exp(log_softmax(logits))
