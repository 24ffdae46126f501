"""From points and tensors to a model's input: the kernels, and the calls to them."""
