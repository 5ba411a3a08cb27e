"""Questions about every call that a policy could meet, answered with Z3. No decision depends on this package."""
