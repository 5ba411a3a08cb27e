"""A run's record of everything from outside. Pausing, resuming, crash recovery and audit all replay or read it."""
