"""Instants as whole milliseconds since the epoch, and ISO 8601 durations on a local calendar."""

import calendar
import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from streams.arrays import Ints
from streams.errors import InputError

SECOND = 1_000
HOUR = 3_600 * SECOND
DAY = 24 * HOUR

DURATION_PATTERN = (
    r"^P(?=\d|T\d)(?:(\d{1,3})Y)?(?:(\d{1,4})M)?(?:(\d{1,4})W)?(?:(\d{1,5})D)?"
    r"(?:T(?=\d)(?:(\d{1,6})H)?(?:(\d{1,8})M)?(?:(\d{1,10}(?:\.\d{1,3})?)S)?)?$"
)

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)


def to_millis(moment: datetime) -> int:
    return (moment - _EPOCH) // _MILLISECOND


def to_millis_array(moments: Iterable[datetime]) -> Ints:
    return np.array([(moment - _EPOCH) // _MILLISECOND for moment in moments], dtype=np.int64)


@lru_cache(maxsize=1 << 14)  # markets share their steps, and each step is published repeatedly
def to_datetime(millis: int) -> datetime:
    return _EPOCH + millis * _MILLISECOND


def to_datetimes(millis: Ints) -> list[datetime]:
    return list(map(to_datetime, millis.tolist()))


@lru_cache(maxsize=256)
def to_text(millis: int) -> str:
    """
    >>> to_text(86_400_000)
    '1970-01-02T00:00:00Z'
    """
    return to_datetime(int(millis)).isoformat().replace("+00:00", "Z")


def time_zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise InputError(f"{name!r} is not a time zone; use one like Europe/Brussels") from None


class Duration(NamedTuple):
    """Months and days follow the local calendar; `millis` is elapsed time.

    >>> Duration.parse("P1DT6H")
    Duration(months=0, days=1, millis=21600000)
    """

    months: int = 0
    days: int = 0
    millis: int = 0

    @staticmethod
    @lru_cache(maxsize=1024)
    def parse(text: str) -> "Duration":
        match = re.match(DURATION_PATTERN, text)
        if not match:
            raise InputError(f"{text!r} is not an ISO 8601 duration such as PT15M, P1D or P3M")
        years, months, weeks, days, hours, minutes, seconds = map(float, match.groups("0"))
        millis = round((hours * 3600 + minutes * 60 + seconds) * SECOND)
        return Duration(int(years * 12 + months), int(weeks * 7 + days), millis)

    @property
    def nominal(self) -> int:
        """The length in milliseconds, with average months and days of 24 hours."""
        return self.months * 2_629_746 * SECOND + self.days * DAY + self.millis

    def after(self, start: int, zone: tzinfo = UTC, count: int = 1) -> int:
        """The instant `count` of these durations after `start`."""
        if zone is UTC and not self.months:
            return start + self.nominal * count
        if self.months or self.days:
            local = to_datetime(start).astimezone(zone)
            year, month = divmod(local.year * 12 + local.month - 1 + self.months * count, 12)
            day = min(local.day, calendar.monthrange(year, month + 1)[1])
            start = to_millis(local.replace(year, month + 1, day) + timedelta(self.days * count))
        return start + self.millis * count
