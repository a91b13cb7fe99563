"""The Slicer panel, its logic and its scene nodes."""
