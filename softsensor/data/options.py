"""The settings that say how files are read and which part of them is used."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Literal
from zoneinfo import ZoneInfo

from softsensor.errors import ConfigError

FRAME_ROLES = ("time", "zone", "tag", "point", "value", "quality", "qualifier", "unit", "ignore")
ROLES = (*FRAME_ROLES, "reported", "id", "revision", "limit")


@dataclass(frozen=True)
class ReadOptions:
    """Each field is the command-line option of the same name; docs/files.md explains them."""

    timezone: str | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    lab_timezone: str | None = None
    lab_date_order: Literal["dmy", "mdy", "ymd"] | None = None
    period: float | None = None
    tags: Sequence[str] = ()
    exclude_tags: Sequence[str] = ()
    aliases: Mapping[str, str] = field(default_factory=dict)
    keep_times: Sequence[tuple[float, float]] = ()
    exclude_times: Sequence[tuple[float, float]] = ()
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    sheet: str | None = None
    lab_sheet: str | None = None
    clock_change: Literal["first", "second", "drop"] | None = None
    keep_first: bool = False
    resample: float | None = None
    good_quality: Sequence[str] = ()
    sentinels: Sequence[float] = ()
    columns: Mapping[str, str] = field(default_factory=dict)
    lab_columns: Mapping[str, str] = field(default_factory=dict)
    grade: str | None = None

    def __post_init__(self) -> None:
        for zone in filter(None, (self.timezone, self.lab_timezone)):
            try:
                ZoneInfo(zone)
            except (KeyError, ValueError, OSError):
                raise ConfigError(
                    f"{zone!r} is not a known zone; "
                    "give --timezone a name such as UTC, Europe/Berlin or America/Chicago"
                ) from None
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise ConfigError(f"--encoding {self.encoding!r} is unknown; try cp1251") from None
        for option, seconds in (("--period", self.period), ("--resample", self.resample)):
            if seconds is not None and not 0.001 <= seconds <= 366 * 86400:
                raise ConfigError(f"{option} must be from 1ms to a year, such as 1m")
        for role in (*self.columns, *self.lab_columns):
            if role not in ROLES:
                raise ConfigError(f"{role!r} is not a column's role; use one of {', '.join(ROLES)}")

    def for_labs(self) -> "ReadOptions":
        """The settings as they apply to lab files."""
        return replace(
            self,
            timezone=self.lab_timezone or self.timezone,
            date_order=self.lab_date_order or self.date_order,
        )

    @property
    def grade_tag(self) -> str | None:
        """The grade's name after any alias."""
        return self.grade and self.aliases.get(self.grade, self.grade)

    def is_grade(self, name: str) -> bool:
        """Whether a name in a file stands for the tag that holds the grade."""
        return self.aliases.get(name, name) == self.grade_tag

    def tag_for(self, name: str) -> str | None:
        """The tag that a name in a file or a live frame stands for, or None if it is left out."""
        tag = self.aliases.get(name, name)
        chosen = not self.tags or any(matches(p, name) or matches(p, tag) for p in self.tags)
        excluded = any(matches(p, name) or matches(p, tag) for p in self.exclude_tags)
        return tag if chosen and not excluded else None


def matches(pattern: str, name: str) -> bool:
    """Only * and ? are wild, because brackets are common in tags: "Flow [t/h]"."""
    return fnmatchcase(name, pattern.replace("[", "[[]"))
