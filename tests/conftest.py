from hypothesis import HealthCheck, settings

_SEEDED = {"derandomize": True, "database": None, "deadline": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", **_SEEDED)
settings.register_profile("long", max_examples=5_000, **_SEEDED)
settings.load_profile("quick")
