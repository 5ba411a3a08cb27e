"""Sketches a plan's calls before it runs. It is outside the trusted core, since the gate judges each call again."""
