"""A run from its start to its status, and the turns of a conversation."""
