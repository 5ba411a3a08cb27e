"""`datetime`, `zoneinfo` and `calendar`. The clock and the local zone are the host's, never the process's."""

import calendar
import re
import time as clock
import zoneinfo
from datetime import MAXYEAR, MINYEAR, UTC, date, datetime, time, timedelta, timezone, tzinfo
from operator import index
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from bactrian.interpreter.library.bounds import foresee
from bactrian.interpreter.library.entry import Entry, Result
from bactrian.interpreter.library.formatting import strftime_cost
from bactrian.interpreter.library.tables import Members, Methods, Properties, constants, module, properties, rows, table
from bactrian.interpreter.services import current

_ZONE_KEY = re.compile(r"[\w+-]{1,32}(/[\w+-]{1,32}){0,3}", re.ASCII)


def _local_zone() -> tzinfo | None:
    return current.get().now().tzinfo


def _now(tz: tzinfo | None = None) -> datetime:
    now = current.get().now()
    return now.replace(tzinfo=None) if tz is None else now.astimezone(tz)


def _aware(moment: datetime) -> datetime:
    return moment if moment.tzinfo else moment.replace(tzinfo=_local_zone())


def _astimezone(moment: datetime, /, tz: tzinfo | None = None) -> datetime:
    if tz is not None:
        return _aware(moment).astimezone(tz)
    local = _aware(moment).astimezone(_local_zone())
    return local.replace(tzinfo=timezone(local.utcoffset() or timedelta(), local.tzname() or ""), fold=0)


def _from_timestamp(timestamp: float, tz: tzinfo | None = None) -> datetime:
    if tz is not None:
        return datetime.fromtimestamp(timestamp, tz)
    return datetime.fromtimestamp(timestamp, _local_zone()).replace(tzinfo=None)


def _parsing_cost(text: str, format: str, /) -> int:
    """The format is compiled to a regular expression, in Python."""
    foresee(2000 * len(format) + 100 * len(text))
    return 0


def _zone(key: str) -> ZoneInfo:
    """A key names a file, so only plain ones are tried, and no error shows a path."""
    try:
        if _ZONE_KEY.fullmatch(key):
            return ZoneInfo(key)
    except (OSError, ValueError):
        pass
    raise ZoneInfoNotFoundError(f"No time zone found with key {key}")


def _frozen(name: str, run: Any) -> Entry:
    return Entry(name, run, Result.FROZEN)


def _zone_method(name: str) -> Entry:
    def run(zone: ZoneInfo, moment: datetime | None, /) -> Any:
        if not isinstance(moment, datetime | None):  # CPython would call methods of any object.
            raise TypeError(f"{name}(dt) argument must be a datetime instance or None")
        return getattr(zone, name)(moment)

    return _frozen(f"ZoneInfo.{name}", run)


def _moment_methods(cls: type, names: str) -> list[Entry]:
    return [
        *rows(cls, f"isoformat replace {names}", Result.FROZEN),
        *rows(cls, "strftime", Result.FROZEN, cost=strftime_cost),
    ]


def _month_range(year: int, month: int) -> tuple[int, int]:
    first_weekday, days = calendar.monthrange(index(year), index(month))
    return int(first_weekday), days


_DAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"
_MONTHS = " January February March April May June July August September October November December"
_CLASSES = {cls.__name__: cls for cls in (date, datetime, time, timedelta, timezone)}

PRELUDE = _CLASSES

TYPES: dict[type, Entry] = {
    **{cls: _frozen(name, cls) for name, cls in _CLASSES.items()},
    ZoneInfo: _frozen("zoneinfo.ZoneInfo", _zone),
}

METHODS: Methods = {
    date: table(*_moment_methods(date, "ctime isocalendar isoweekday timetuple toordinal weekday")),
    datetime: table(
        *_moment_methods(datetime, "ctime date dst time timetuple timetz tzname utcoffset"),
        _frozen("datetime.astimezone", _astimezone),
        _frozen("datetime.timestamp", lambda moment, /: _aware(moment).timestamp()),
    ),
    time: table(*_moment_methods(time, "dst tzname utcoffset")),
    timedelta: table(*rows(timedelta, "total_seconds", Result.FROZEN)),
    timezone: table(*rows(timezone, "dst tzname utcoffset", Result.FROZEN)),
    ZoneInfo: table(*map(_zone_method, ("dst", "tzname", "utcoffset"))),
}

STATIC_MEMBERS: Members = {
    date: {
        **table(
            *rows(date, "fromisocalendar fromisoformat fromordinal", Result.FROZEN),
            _frozen("date.fromtimestamp", lambda timestamp, /: _from_timestamp(timestamp).date()),
            _frozen("date.today", lambda: _now().date()),
        ),
        **constants(date, "max min resolution"),
    },
    datetime: {
        **table(
            *rows(datetime, "combine fromisocalendar fromisoformat fromordinal", Result.FROZEN),
            *rows(datetime, "strptime", Result.FROZEN, cost=_parsing_cost),
            _frozen("datetime.fromtimestamp", _from_timestamp),
            _frozen("datetime.now", _now),
            _frozen("datetime.today", lambda: _now()),
            _frozen("datetime.utcfromtimestamp", lambda stamp, /: _from_timestamp(stamp, UTC).replace(tzinfo=None)),
            _frozen("datetime.utcnow", lambda: _now(UTC).replace(tzinfo=None)),
        ),
        **constants(datetime, "max min resolution"),
    },
    time: {**table(*rows(time, "fromisoformat", Result.FROZEN)), **constants(time, "max min resolution")},
    timedelta: constants(timedelta, "max min resolution"),
    timezone: constants(timezone, "max min utc"),
}

PROPERTIES: Properties = {
    date: properties("day month year"),
    datetime: properties("fold hour microsecond minute second tzinfo"),
    time: properties("fold hour microsecond minute second tzinfo"),
    timedelta: properties("days microseconds seconds"),
    ZoneInfo: properties("key"),
    type(date.min.isocalendar()): properties("week weekday year"),
    clock.struct_time: properties("tm_hour tm_isdst tm_mday tm_min tm_mon tm_sec tm_wday tm_yday tm_year"),
}

MODULES = {
    **module("datetime", **_CLASSES, tzinfo=tzinfo, UTC=UTC, MINYEAR=MINYEAR, MAXYEAR=MAXYEAR),
    **module("zoneinfo", **constants(zoneinfo, "ZoneInfo ZoneInfoNotFoundError")),
    **module(
        "calendar",
        _frozen("calendar.isleap", lambda year: calendar.isleap(index(year))),
        _frozen("calendar.monthrange", _month_range),
        day_name=tuple(_DAYS.split(" ")),
        day_abbr=tuple(name[:3] for name in _DAYS.split(" ")),
        month_name=tuple(_MONTHS.split(" ")),
        month_abbr=tuple(name[:3] for name in _MONTHS.split(" ")),
        **{name.upper(): number for number, name in enumerate(_DAYS.split(" "))},
    ),
}
