"""Which stress tests to run, alone or beside a value at risk."""

from typing import Annotated, Any, TypeAlias

import numpy as np
import pandas as pd
from pydantic import AfterValidator, BeforeValidator, Field, field_validator

from fincompute.core.settings import InMemory, InputPath, KeyedIfSet, Settings
from fincompute.market.shocks import SPOT, VOL, Size
from fincompute.risk.stress.replay import Episode

MOST_SHOCKS = 201


def _within(size: Size) -> AfterValidator:
    def check(shocks: list[float]) -> list[float]:
        for shock in shocks:
            if not size.lowest <= shock <= size.highest:
                raise ValueError(f"should be fractions, such as {size.example}, not {shock:g}")
        return list(dict.fromkeys(shocks))

    return AfterValidator(check)


def _as_numbers(given: Any) -> Any:
    """One number, an array, or text such as -20%."""
    listed = np.atleast_1d(np.array(given, object)).tolist()
    return [
        float(each[:-1]) / 100 if isinstance(each, str) and each.endswith("%") else each for each in listed
    ]


Shocks: TypeAlias = Annotated[list[float], Field(max_length=MOST_SHOCKS), BeforeValidator(_as_numbers)]


def _period_text(given: Any) -> str:
    """From a day, or from a pair or slice of them."""
    given = (given.start, given.stop) if isinstance(given, slice) else given
    if isinstance(given, tuple | list):
        return ":".join(map(_period_text, given))
    return given if isinstance(given, str) else str(given)[:10]


def _episode(name: str, period: str) -> Episode:
    try:
        *starts, end = (np.datetime64(pd.Timestamp.fromisoformat(each).date()) for each in period.split(":"))
        if len(starts) <= 1 and all(start < end for start in starts):
            return Episode(name or period.replace(":", " to "), next(iter(starts), None), end)
    except ValueError:
        pass
    raise ValueError(
        f"should be a day such as 2020-03-16, or a first and a last such as 2020-02-19:2020-03-23, "
        f"not {period!r:.60}"
    )


class StressSettings(Settings):
    shocks: Annotated[InputPath | InMemory[pd.DataFrame] | None, KeyedIfSet] = None
    """Stress scenarios: a file with the columns scenario, symbol, spot and vol."""
    spot_shocks: Annotated[Shocks, _within(SPOT), KeyedIfSet] = []  # noqa: RUF012
    """A grid of stresses: every stock moves by each of these fractions, such as -0.2."""
    vol_shocks: Annotated[Shocks, _within(VOL), KeyedIfSet] = []  # noqa: RUF012
    """The grid's other side: each of these is added to every vol, such as 0.05 for five points."""
    replay: Annotated[list[str] | dict[str, str], KeyedIfSet] = []  # noqa: RUF012
    """Past days or periods to replay, as 2020-03-16 or 2020-02-19:2020-03-23. A table gives them names."""
    worst_days: Annotated[int, KeyedIfSet] = Field(default=0, ge=0, le=1000)
    """Find so many past days on which today's book would have lost most."""

    @field_validator("replay", mode="before")
    @classmethod
    def _as_periods(cls, given: Any) -> Any:
        if isinstance(given, dict):
            return {name: _period_text(period) for name, period in given.items()}
        is_one = isinstance(given, str | slice | tuple) or not np.iterable(given)
        return list(dict.fromkeys(map(_period_text, [given] if is_one else given)))

    @field_validator("replay")
    @classmethod
    def _are_periods(cls, given: Any) -> Any:
        _episodes(given)
        return given

    @property
    def episodes(self) -> list[Episode]:
        return _episodes(self.replay)

    @property
    def names_stresses(self) -> bool:
        return self.shocks is not None or any(
            (self.spot_shocks, self.vol_shocks, self.replay, self.worst_days)
        )


def _episodes(periods: list[str] | dict[str, str]) -> list[Episode]:
    named = periods.items() if isinstance(periods, dict) else (("", period) for period in periods)
    return [_episode(name, period) for name, period in named]
