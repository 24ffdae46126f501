"""The TIR kernel of each operator in `ops.py`, with its schedule."""
