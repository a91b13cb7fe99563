"""Torch modules, weight files and inference."""
