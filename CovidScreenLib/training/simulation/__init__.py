"""Disease of a known extent, its mimics and other scanners, simulated in real chests."""
