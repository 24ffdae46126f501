#!/usr/bin/env python3
"""The same as `tvmseg tune`."""

from _launch import launch

if __name__ == "__main__":
    launch("tune")
