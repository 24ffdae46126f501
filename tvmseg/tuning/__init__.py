"""The search for the fastest schedules. `tuner.py` reads top to bottom."""
