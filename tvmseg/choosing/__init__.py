"""`tvmseg.choose`: the most accurate model and precision that a device can afford."""
