"""A calibration's page: the latest fits, what went wrong, and each symbol's plots."""

import json
from collections import Counter
from collections.abc import Iterator

import numpy as np
import pandas as pd

from fincompute.models import MODELS
from fincompute.report.history import history_charts
from fincompute.report.page import Chart, Page, Table, as_text, counted, formatted, with_error
from fincompute.report.smiles import smile_charts
from fincompute.report.source import Source

MOST_SYMBOLS = 4
"""So many are plotted. The tables cover them all."""
MOST_SERIES = 6
DOUBTS = {"at_bound": ("*", "on a bound"), "unidentified": ("?", "not pinned down by the quotes")}


def calibration_page(source: Source) -> Page:
    if not source.data.sizes.get("snapshot"):
        return Page("Calibration", "This history holds no fits yet.", {}, ["No run has stored a fit."], [])
    fits = source.data.to_dataframe().sort_values(["symbol", "time"], kind="stable")
    fits["series"] = _series_names(fits)
    good = fits[fits["status"] == "ok"]
    latest = good.drop_duplicates(["symbol", "series"], keep="last")
    headlines = {
        "snapshots": len(fits.drop_duplicates(["symbol", "time"])),
        "good fits": f"{len(good):,} of {len(fits):,}",
    } | {
        f"{series}: {'median ' if len(good) > len(latest) else ''}error, vol points": f"{100 * error:.2f}"
        for series, error in good.groupby("series")["rmse_vol"].median().nsmallest(MOST_SERIES).items()
    }
    parts: list[Chart | Table] = [
        *_latest_tables(latest),
        *_charts(source, fits),
        _failures(fits[fits["status"] != "ok"]),
        _dropped(fits),
        _settings(fits),
    ]
    return Page("Calibration", _answer(fits, latest), headlines, list(_flags(source, fits, good)), parts)


def _series_names(fits: pd.DataFrame) -> pd.Series:
    """The model, with a number if it was fitted under several settings."""
    number = fits.groupby("model")["settings_hash"].transform(lambda hashes: pd.factorize(hashes)[0] + 1)
    several = number.groupby(fits["model"]).transform("max") > 1
    return fits["model"].mask(several, fits["model"] + " " + number.astype(str))


def _answer(fits: pd.DataFrame, latest: pd.DataFrame) -> str:
    if latest.empty:
        return "No snapshot has a good fit."
    first, last = as_text(fits["time"].min()), as_text(fits["time"].max())
    span = f"at {last} UTC" if first == last else f"from {first} to {last} UTC"
    if (symbols := latest["symbol"].nunique()) > 1:
        worst = latest.sort_values("rmse_vol").drop_duplicates("symbol").iloc[-1]
        return (
            f"{symbols:,} symbols, {span}. By each one's best latest fit, {worst['symbol']} is furthest from "
            f"its quotes, at {100 * worst['rmse_vol']:.2f} vol points."
        )
    best = latest.sort_values(["time", "rmse_vol"], ascending=[False, True]).iloc[0]
    which = "latest " if first != last else ""
    return (
        f"{best['symbol']} {span}. The {'best ' if len(latest) > 1 else ''}{which}fit, {best['series']}, is "
        f"{100 * best['rmse_vol']:.2f} vol points from the quotes, with {best['inside_spread']:.0%} of its "
        f"{best['quotes_used']:,} prices between bid and ask."
    )


def _flags(source: Source, fits: pd.DataFrame, good: pd.DataFrame) -> Iterator[str]:
    newest = fits.dropna(subset="time").drop_duplicates(["symbol", "series"], keep="last")
    if len(stale := newest[newest["status"] != "ok"]["symbol"].unique()):
        more = f" and {len(stale) - 10:,} more" if len(stale) > 10 else ""
        yield f"The newest snapshot lacks a good fit for {', '.join(stale[:10])}{more}."
    for status, rows in fits[fits["status"] != "ok"].groupby("status"):
        row = rows.iloc[-1]
        where = f"{row['symbol']} {as_text(row['time'])}".strip() or row["source"]
        yield f"{counted(len(rows), 'fit')} of {len(fits):,}: {status}. For {where}: {row['reason']}"
    for series, rows in good.groupby("series"):
        for column, (_, meaning) in DOUBTS.items():
            counts: Counter[str] = Counter()
            for names, count in rows[column].value_counts().items():
                counts.update(dict.fromkeys(names.split(), count))
            if counts:
                listed = (
                    n if len(rows) == 1 else f"{n} ({count:,} of {len(rows):,} fits)"
                    for n, count in counts.items()
                )
                yield f"{series}, {meaning}: {', '.join(listed)}."
    if source.corrected:
        yield f"Corrected quotes replaced {counted(source.corrected, 'earlier fit')}, not shown here."
    yield from dict.fromkeys(note for notes in fits["notes"].unique() for note in notes.splitlines())


def _latest_tables(latest: pd.DataFrame) -> Iterator[Table]:
    for series, rows in latest.groupby("series"):
        table = rows[["symbol", "time"]].rename(columns={"time": "time (UTC)"})
        table["error, vol points"] = formatted(100 * rows["rmse_vol"], ".2f")
        table["in spread"] = formatted(rows["inside_spread"], ".0%")
        for name in MODELS[rows["model"].iloc[0]].parameter_names():
            table[name] = [
                with_error(row[name], row[f"{name}_stderr"]).replace(" ±", "\n±")
                + "".join(f" {sign}" for column, (sign, _) in DOUBTS.items() if name in row[column].split())
                for row in rows[[name, f"{name}_stderr", *DOUBTS]].to_dict("records")
            ]
        signs = [f" {sign} is {meaning}." for column, (sign, meaning) in DOUBTS.items() if any(rows[column])]
        note = "Parameters ± one standard error." + "".join(signs)
        yield Table(f"latest good fit: {series}", note, table.assign(quotes=rows["quotes_used"]))


def _charts(source: Source, fits: pd.DataFrame) -> Iterator[Chart]:
    """Of the symbols with the most fits, each under its most recent settings."""
    fitted = fits[np.isfinite(fits["loss"])]
    symbols = fitted.groupby("symbol").size()
    colours = {series: f"C{place}" for place, series in enumerate(sorted(fits["series"].unique()))}
    for place, symbol in enumerate(symbols.nlargest(MOST_SYMBOLS).index):
        recent = fitted[fitted["symbol"] == symbol].drop_duplicates("series", keep="last")[-MOST_SERIES:]
        rows = fits[(fits["symbol"] == symbol) & fits["series"].isin(recent["series"])]
        smiles = smile_charts(source, recent.sort_values("series"), colours) if source.has_quotes else []
        for number, chart in enumerate([*smiles, *history_charts(rows, colours)]):
            if not place + number and len(symbols) > MOST_SYMBOLS:
                choice = f" {MOST_SYMBOLS} of {len(symbols):,} symbols are plotted; --symbol chooses others."
                chart = chart._replace(note=chart.note + choice)
            yield chart._replace(name=f"{chart.name}: {symbol}") if len(symbols) > 1 else chart


def _failures(failed: pd.DataFrame) -> Table:
    rows = failed.sort_values("time", ascending=False)[
        ["symbol", "time", "series", "status", "reason", "source"]
    ]
    names = {"time": "time (UTC)", "series": "model", "source": "file"}
    return Table("failed and refused fits", "The newest first.", rows.rename(columns=names))


def _dropped(fits: pd.DataFrame) -> Table:
    counts: Counter[str] = Counter()
    for reasons, snapshots in fits.drop_duplicates(["symbol", "time"])["dropped"].value_counts().items():
        counts.update({name.replace("_", " "): n * snapshots for name, n in json.loads(reasons).items()})
    rows = pd.DataFrame(counts.most_common(), columns=["reason", "rows"])
    return Table("rows left out", "What cleaning dropped, over all snapshots.", rows)


def _settings(fits: pd.DataFrame) -> Table:
    counts = fits.groupby(["series", "device", "version", "settings"]).size().reset_index(name="fits")
    rows = counts[["series", "fits", "device", "version", "settings"]].rename(columns={"series": "model"})
    return Table("settings", "What made the fits.", rows)
