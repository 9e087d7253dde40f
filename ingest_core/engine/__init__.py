"""The micro-batch loop, and the workers that read for it."""
