"""The kernels that make a model's input. Bundles export them, and Python calls the same code."""
