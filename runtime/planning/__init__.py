"""How a run comes by a plan: the prompt, the drafts and the forecast."""
