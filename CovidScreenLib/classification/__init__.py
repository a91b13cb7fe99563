"""X-rays and CT slices classed by the two-dimensional networks."""
