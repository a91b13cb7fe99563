"""Nyúl's histogram standardisation, for images scaled to 0..1."""

from collections.abc import Iterable, Sequence

import numpy as np

PERCENTILES = (1, *range(10, 100, 10), 99)


def learn_landmarks(images: Iterable[np.ndarray]) -> list[float]:
    """The images' mean percentiles, once each image's outer two are scaled to 0 and 1."""
    own = np.array([np.percentile(image.astype(np.float32), PERCENTILES) for image in images])
    return np.mean((own - own[:, :1]) / np.maximum(own[:, -1:] - own[:, :1], 1e-6), axis=0).tolist()


def standardise(image: np.ndarray, landmarks: Sequence[float]) -> np.ndarray:
    image = image.astype(np.float32)
    # A flat background makes several percentiles equal. It takes the lowest of their landmarks.
    own, first = np.unique(np.percentile(image, PERCENTILES), return_index=True)
    return np.interp(image, own, np.asarray(landmarks)[first]).astype(np.float32)
