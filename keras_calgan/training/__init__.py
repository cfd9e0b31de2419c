"""The training step, and what it takes to run it."""
