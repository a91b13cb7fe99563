"""The two-dimensional classifiers of X-rays and CT slices."""
