"""A batch's results against readers."""

AGREEMENT = "agreement.json"
FORMAT = 2
"""Format 1 lacks `scored`."""
