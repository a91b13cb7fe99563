"""Training and evaluation of the progressive 3D-CNN."""
