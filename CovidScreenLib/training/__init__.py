"""Training and evaluation. Each model's recipe has a folder, and they share the engine, the data and the figures."""
