"""Compile frequency-domain segmenters for x86, Cortex-A and Hexagon."""
