"""What tuning found: the files that keep it, and which of them a compile uses."""
