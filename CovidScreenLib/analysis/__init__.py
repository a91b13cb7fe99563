"""The pipeline, its measurements and the grade."""
