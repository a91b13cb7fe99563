"""The segmenter's networks: orientation and anatomy in three dimensions, and opacities slice by slice."""
