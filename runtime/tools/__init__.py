"""The host's functions, as plans and policies know them."""
