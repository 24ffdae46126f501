"""The numbers that define the occupancy grid, and the limits of the preparation's inputs.

A model is only right on grids made as in its training, so a change to the former is a new
`Preprocessing.format`. Lengths are in metres.
"""

BEARINGS = 360
TILE_SIZE = 0.8
TILED_REACH = 1.5
"""The ground is estimated this many times as far out as the grid reaches."""
PIT_WINDOW = 5
"""In tiles. One beam's ring on the ground crosses as many tiles of a window, and so is no pit."""
GROUND_SLOPE = 0.2
"""Along each axis. That of a steep ramp; more would lift the ground into vehicles."""
DEEPEST_GROUND = 0.5
"""Returns lower than this, plus the slope, under z = 0 are reflections and not ground."""
OBSTACLE_HEIGHTS = (0.3, 2.0)
"""Lower returns are kerbs and grass; higher ones are branches and roofs."""
OBSTACLE_DEPTH = 2.0
"""Behind an obstacle's face, occupancy fades to unknown over this distance."""
CLEAR_HEIGHTS = (0.7, 1.4)
"""A ray below the first shows that a cell is free; one above the second shows nothing."""

MAX_POINTS = 10_000_000
MAX_STRIDE = 64
MAX_RANGE = 1000.0
HIGHEST_SENSOR = 12.8
"""Unless the grid reaches farther."""
MAX_SIDE = 2**20
"""Of a tensor to resize: beyond it, float32 no longer tells positions apart."""
MAX_RESIZED_CELLS = 2**29
