"""Calibration and figures, from patients that a model never saw."""
