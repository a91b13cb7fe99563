"""Whole chests on a coarse grid, from which the anatomy and orientation networks learn."""
