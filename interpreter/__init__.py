"""Runs checked plans with a label on every value. Does no I/O: the host supplies tools and the clock."""
