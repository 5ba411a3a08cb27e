"""Property tests are seeded and quick by default. `pytest --hypothesis-profile=long` runs them at length."""

from hypothesis import settings


def scaled(quick, long):
    """The number that fits the profile in use."""
    return long if settings.get_current_profile_name() == "long" else quick
