"""Labelled data: listed, prepared into a cache, and split by patient."""
