"""Many cases at once, and two visits compared."""
