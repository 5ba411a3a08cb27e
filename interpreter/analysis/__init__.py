"""What is worked out before a plan runs: its names, its faults, and what each part could write."""
