"""Scans and results as nodes of the scene, and how they are shown."""
