"""The values of numpy, pandas and database libraries as plain data. Classes are known by name, so none is imported."""

from collections.abc import Callable
from typing import Any

HELD_AS = {
    "numpy.ndarray": "list",
    "numpy.datetime64": "datetime",
    "numpy.timedelta64": "timedelta",
    "numpy.integer": "int",
    "numpy.floating": "float",
    "numpy.complexfloating": "complex",
    "numpy.bool": "bool",
    "numpy.bool_": "bool",
    "pandas.DataFrame": "list[dict[str, Any]]",
    "pandas.Index": "list",
    "pandas.NaTType": "None",
    "pandas.NAType": "None",
}
"""The type that a plan gets for each."""


def family_of(cls: type) -> list[str]:
    """The package and the name of a class and of each of its bases."""
    return [f"{base.__module__.partition('.')[0]}.{base.__name__}" for base in cls.__mro__]


def library_class(cls: type) -> str | None:
    return next(filter(HELD_AS.__contains__, family_of(cls)), None)


def is_row(cls: type) -> bool:
    return not {"sqlite3.Row", "sqlalchemy.Row"}.isdisjoint(family_of(cls))


def is_orm_instance(cls: type) -> bool:
    """As SQLAlchemy, Django and Peewee mark their models."""
    return hasattr(cls, "__mapper__") or hasattr(cls, "_meta")


def as_plain(value: Any, name: str, require_room: Callable[[int], None]) -> Any:
    """For a value whose `library_class` is `name`. A view can stand for far more items than it takes memory."""
    if HELD_AS[name] == "None":
        return None
    items = 1
    for length in value.shape:
        require_room(items := items * length)
    if name == "pandas.DataFrame":
        if any(each is not None for each in value.index.names) or value.index.dtype.kind not in "iu":
            value = value.reset_index()
        if not value.columns.is_unique:
            raise TypeError("two columns of a `DataFrame` have one name; rename one")
        return value.to_dict("records")
    if name.startswith("numpy.") and (kind := value.dtype.kind) in "Mmf":
        # Nanoseconds would come out as integers, and long doubles as themselves.
        value = value.astype({"M": "datetime64[us]", "m": "timedelta64[us]", "f": "float64"}[kind])
    return value.tolist()


def advice_for(cls: type) -> str:
    """What a tool should return in place of a class that plans cannot hold."""
    if "pandas.Series" in family_of(cls):
        return "return its `.tolist()` or its `.to_dict()`"
    if is_orm_instance(cls):
        return "make the return type a dataclass or a pydantic model that fits the columns that plans may see"
    return "use plain data, a dataclass or a pydantic model"
