"""The paper's experiments on any data set: `tvmseg study`."""
