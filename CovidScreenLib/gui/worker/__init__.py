"""The child process that does the work, so that Slicer never freezes. Nothing here imports Slicer."""
