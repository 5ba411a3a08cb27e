"""Every rule that moves a label."""
