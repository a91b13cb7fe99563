"""Data sets, augmentation, simulation, the training loop and metrics."""
