"""Relax passes, one a file; `pipeline.py` gives their order."""
