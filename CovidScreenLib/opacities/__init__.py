"""Ground glass and consolidation inside the lungs, found without a trained model."""
