"""Samples: read from files or simulated. Importing this package loads neither PyTorch nor TVM."""

from tvmseg.data.readers import read_samples
from tvmseg.data.samples import Sample, Samples
from tvmseg.data.simulator import simulated_samples
from tvmseg.preparation.host import occupancy_grid

__all__ = ["Sample", "Samples", "occupancy_grid", "read_samples", "simulated_samples"]
