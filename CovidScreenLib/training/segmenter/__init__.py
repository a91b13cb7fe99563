"""Training and scoring the lung and opacity segmenter."""
