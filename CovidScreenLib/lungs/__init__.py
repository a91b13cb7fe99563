"""The right and left lung of a scan, found without a trained model."""
