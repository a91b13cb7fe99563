"""The jobs of a batch, and the processes that run them."""
