"""Bundles: their files, and calling them here, under an emulator or on a board."""
