"""A batch's results against readers."""

AGREEMENT = "agreement.json"
FORMAT = 1
