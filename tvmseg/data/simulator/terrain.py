"""Ground that is not flat."""

import numpy as np


def ground_heights(x: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A random surface through the origin: a slope, waves, and sometimes a crest or a bank."""
    slope_x, slope_y = rng.normal(0, 0.015 if rng.random() < 0.85 else 0.04, 2).tolist()
    heights = slope_x * x + slope_y * y
    if rng.random() < 0.15:  # A crest, or the foot of a ramp.
        heights += rng.normal(0, 0.05) * np.maximum(rng.choice([-1, 1]).item() * x - 4, 0)
    for wave_x, wave_y in rng.normal(0, 0.2, (2, 2)).tolist():
        heights += rng.normal(0, 0.06) * (1 - np.cos(wave_x * x + wave_y * y))
    if rng.random() < 0.25:
        beyond_foot = rng.choice([-1, 1]).item() * y + rng.normal(0, 0.2) * x - rng.uniform(4, 12)
        heights += rng.uniform(-0.15, 0.35) * np.clip(beyond_foot, 0, rng.uniform(1, 8))
    return heights
