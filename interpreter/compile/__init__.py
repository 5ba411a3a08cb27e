"""Turns a checked plan into closures that call the monitor."""
