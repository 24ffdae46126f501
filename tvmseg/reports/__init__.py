"""Checks and measurements of compiled bundles."""
