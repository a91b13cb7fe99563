"""The 3D-CNN, which gives the probability of each grade."""
