"""Bundles: their files, and calling them here or under an emulator."""
