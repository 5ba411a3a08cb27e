"""Help for whoever writes a policy: warnings, `test` blocks and a first draft. None of it takes part in a decision."""
