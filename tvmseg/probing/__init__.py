"""From a device to its target file: probe.c reports, and Python draws the conclusions."""
