"""Large sets of option quotes, made from the real daily SPX files if there are any."""

import gzip
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import exchange_calendars
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from benchmarks.harness import market_data
from fincompute.device.threads import thread_map
from fincompute.market.synthetic import made_series

DAYS = 480
SYMBOLS = 240
WEEKS = 8
WARM_UP_DAYS = 4
US_DATE = "%m/%d/%Y"


class Inputs(NamedTuple):
    daily: Path
    """A folder with a file for each day of one symbol."""
    years: Path
    """The same for four times as many days."""
    symbols: Path
    """A folder with a file for each symbol, all of one day."""
    market: Path
    """Those symbols in one file."""
    intraday: Path
    """One file with a snapshot each minute."""
    weeks: Path
    """One with such a day from each of eight weeks."""
    warm_up: Path
    """A few days, to load the kernels with."""


def inputs_in(folder: Path) -> Inputs:
    names = ("daily", "years", "symbols", "market.csv", "intraday.csv.gz", "weeks.csv.gz", "warm_up")
    return Inputs(*(folder / name for name in names))


def write_inputs(folder: Path, size: float) -> Inputs:
    inputs = inputs_in(folder)
    days = _source_days()
    _write_days(inputs.daily, days, round(DAYS * size))
    _write_days(inputs.years, days, round(4 * DAYS * size))
    _write_days(inputs.warm_up, days, WARM_UP_DAYS)
    _write_symbols(inputs, days, round(SYMBOLS * size))
    if data := market_data():
        inputs.intraday.symlink_to(data / "chains" / "datashop_spxw_20180105_1min.csv.gz")
    else:
        made_series(390, "1min")[0].to_csv(inputs.intraday, index=False)
    _write_weeks(inputs.weeks, pd.read_csv(inputs.intraday), max(round(WEEKS * size), 1))
    return inputs


def _source_days() -> dict[pd.Timestamp, pa.Table]:
    """Up to eight weeks of trading days."""
    if data := market_data():
        tables = map(csv.read_csv, sorted((data / "chains" / "spx_daily").iterdir()))
    else:
        tables = (_as_a_vendor_has_it(day) for _, day in made_series(40, "B")[0].groupby("timestamp"))
    days = {pd.Timestamp(table["quotedate"][0].as_py()): table for table in tables}
    return {day: table for day, table in days.items() if _is_trading_day(day)}


def _as_a_vendor_has_it(made: pd.DataFrame) -> pa.Table:
    expiry = pd.to_datetime(made["maturity"], unit="s").dt
    strike = (1000 * made["strike"]).astype(int).astype(str).str.zfill(8)
    columns = {
        "underlying": "SPX",
        "underlying_last": made["underlying"],
        "optionroot": "SPXW" + expiry.strftime("%y%m%d") + made["type"] + strike,
        "expiration": expiry.strftime(US_DATE),
        "quotedate": pd.to_datetime(made["timestamp"], unit="s").dt.strftime(US_DATE),
    }
    frame = made[["type", "strike", "bid", "ask"]].assign(**columns)
    return pa.table({name: column.tolist() for name, column in frame.items()})


def _is_trading_day(day: pd.Timestamp) -> bool:
    return exchange_calendars.get_calendar("XNYS", "1990-01-01", "2030-01-01").is_session(day)


def _write_days(folder: Path, days: dict[pd.Timestamp, pa.Table], count: int) -> None:
    """The source days again and again, each time eight weeks earlier, without those that become holidays."""

    def moves() -> Iterator[tuple[pd.Timestamp, pd.Timestamp]]:
        for weeks in itertools.count(0, 8):
            yield from ((day, day - pd.Timedelta(weeks=weeks)) for day in reversed(days))

    def write(move: tuple[pd.Timestamp, pd.Timestamp]) -> None:
        day, moved = move
        _write(_shifted(days[day], moved - day), folder / f"SPX_{moved:%Y%m%d}.csv.gz")

    folder.mkdir(parents=True)
    open_days = (move for move in moves() if _is_trading_day(move[1]))
    thread_map(write, itertools.islice(open_days, count))


def _write_symbols(inputs: Inputs, days: dict[pd.Timestamp, pa.Table], count: int) -> None:
    """Each symbol has the quotes of a source day, moved to the latest."""

    def write(numbered: tuple[int, pd.Timestamp]) -> pa.Table:
        number, day = numbered
        symbol = "".join(chr(ord("A") + int(digit)) for digit in f"{number:04}")
        table = _renamed(_shifted(days[day], max(days) - day), symbol)
        _write(table, inputs.symbols / f"{symbol}.csv.gz")
        return table

    inputs.symbols.mkdir(parents=True)
    same_weekday = [day for day in days if day.weekday() == max(days).weekday()]
    tables = thread_map(write, zip(range(count), itertools.cycle(same_weekday), strict=False))
    _write(pa.concat_tables(tables), inputs.market)


def _write_weeks(path: Path, day: pd.DataFrame, count: int) -> None:
    def moved(weeks: int) -> pd.DataFrame:
        shift = pd.Timedelta(weeks=weeks)
        if "timestamp" in day:  # made quotes have their times in seconds
            return day.assign(
                **{name: day[name] + shift.total_seconds() for name in ("timestamp", "maturity")}
            )
        stamps = (pd.to_datetime(day["quote_datetime"]) + shift).astype("datetime64[s]")
        return day.assign(
            quote_datetime=stamps, expiration=(pd.to_datetime(day["expiration"]) + shift).dt.date
        )

    _write(pa.Table.from_pandas(pd.concat(map(moved, range(count))), preserve_index=False), path)


def _shifted(table: pa.Table, shift: pd.Timedelta) -> pa.Table:
    def moved(column: str, form: str) -> pa.Array:
        coded = table[column].combine_chunks().dictionary_encode()
        dates = pd.to_datetime(coded.dictionary.to_pylist(), format=US_DATE) + shift
        return pa.array(dates.strftime(form).tolist()).take(coded.indices)

    # An OCC symbol ends with six digits of expiry, and nine characters of type and strike.
    root = pc.utf8_slice_codeunits(table["optionroot"], 0, -15)
    type_and_strike = pc.utf8_slice_codeunits(table["optionroot"], -9)
    return _with(
        table,
        optionroot=pc.binary_join_element_wise(root, moved("expiration", "%y%m%d"), type_and_strike, ""),
        expiration=moved("expiration", US_DATE),
        quotedate=moved("quotedate", US_DATE),
    )


def _renamed(table: pa.Table, symbol: str) -> pa.Table:
    """With the weekly options alone, since an ordinary symbol has only one root."""
    weekly = table.filter(pc.starts_with(table["optionroot"], "SPXW"))
    roots = pc.replace_substring(weekly["optionroot"], "SPXW", symbol)
    return _with(weekly, underlying=pa.repeat(symbol, len(weekly)), optionroot=roots)


def _with(table: pa.Table, **columns: pa.Array) -> pa.Table:
    return pa.table({name: columns.get(name, table[name]) for name in table.column_names})


def _write(table: pa.Table, path: Path) -> None:
    with gzip.open(path, "wb", compresslevel=5) if path.suffix == ".gz" else path.open("wb") as file:
        file.write(f"{','.join(table.column_names)}\n".encode())
        csv.write_csv(table, file, csv.WriteOptions(include_header=False, quoting_style="none"))
