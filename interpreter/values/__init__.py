"""The values that a plan can hold, and how they are copied from and to the host."""
