"""Slices with their neighbours, from which the opacity network and the slice classifier learn."""
