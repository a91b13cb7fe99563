"""Training and evaluation of the X-ray and CT slice classifiers."""
