"""Which cases a folder holds, what they are called, and which masks are theirs."""
