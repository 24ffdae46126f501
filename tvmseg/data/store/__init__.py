"""Prepared samples in a Zarr store. docs/store.md describes the format."""
