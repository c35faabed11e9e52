"""A result's page, as matplotlib figures or as HTML."""

import base64
import io
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from fincompute import __version__
from fincompute.core.errors import InputError
from fincompute.core.outputs import begins_otherwise, output_file, replacing
from fincompute.core.paths import expanded
from fincompute.report.base import Report, Selection
from fincompute.report.drawing import COLUMNS, figure_of, house_style
from fincompute.report.opening import report_of
from fincompute.report.page import Chart, Panel, Table, as_text, is_numeric
from fincompute.store.files import Location

SIGNATURE = b'<meta name="generator" content="fincompute'
NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def plots(
    result: xr.Dataset | Location,
    *,
    symbol: str | Collection[str] | None = None,
    model: str | Collection[str] | None = None,
    time: Any = None,
) -> dict[str, Figure]:
    """The plots of a result's report.

    Parameters
    ----------
    result
        A store, or a Dataset that a computation returned.
    symbol, model, time
        Only these rows of a history of fits, as for `open_results`.

    Returns
    -------
    dict of matplotlib.figure.Figure
        By the names of the report's sections, such as `smiles`. Pyplot does not hold them.
    """
    report = report_of(result, Selection(symbol, model, time))
    with _needing_every_variable(report):
        charts = _charts_of(report)
    with house_style():
        return {chart.name: figure_of(chart.panels, _columns(chart)) for chart in charts}


def write_report(
    result: xr.Dataset | Location,
    path: Location,
    *,
    symbol: str | Collection[str] | None = None,
    model: str | Collection[str] | None = None,
    time: Any = None,
) -> Path:
    """Write a result as one HTML page that needs no other file and no network, and return its path.

    Parameters
    ----------
    result
        A store, or a Dataset that a computation returned.
    path
        An earlier report there is replaced. Any other file is refused, as is a place inside a store.
    symbol, model, time
        Only these rows of a history of fits, as for `open_results`.
    """
    report = report_of(result, Selection(symbol, model, time))
    target = output_file(path)
    if begins_otherwise(target, SIGNATURE):
        raise InputError(f"{path} exists, and is not a report. Give another name, or delete it.")
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("fincompute.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"text": as_text, "image": _image, "styles": _styles}
    templates.tests |= {"chart": lambda part: isinstance(part, Chart)}
    with _needing_every_variable(report):
        page = report.page()
        page = page._replace(flags=[*report.outdated(), *page.flags])
        charts = _charts_of(report)
    tables = [table for table in page.tables if len(table.rows)]
    details = [table for table in page.details if len(table.rows)]
    parts = [*_in_order(tables, charts), *details]
    with house_style():
        html = templates.get_template("page.html").render(
            page=page, parts=parts, store=report.name, made_by=report.provenance(), version=__version__
        )
    with replacing(target) as draft:
        draft.write_text(NOT_IN_XML.sub("\ufffd", html), encoding="utf-8")
    return expanded(path)


@contextmanager
def _needing_every_variable(report: Report) -> Iterator[None]:
    """A user may have cut a Dataset down. A store's result is whole, so there the error would be ours."""
    try:
        yield
    except KeyError as error:
        if not isinstance(report.origin, xr.Dataset):
            raise
        raise InputError(
            "This Dataset is not a whole result. Give all that a call or a job returned."
        ) from error


def _charts_of(report: Report) -> list[Chart]:
    return [chart for chart in report.charts() if chart.panels]


def _in_order(tables: list[Table], charts: list[Chart]) -> list[Table | Chart]:
    places = {table.name: place for place, table in enumerate(tables)}
    placed: list[tuple[int, Table | Chart]] = [
        (places.get(each.precedes, len(tables)), each) for each in charts
    ]
    placed += enumerate(tables)
    return [part for _, part in sorted(placed, key=lambda each: each[0])]


def _columns(chart: Chart) -> int:
    return COLUMNS if any(panel.wide for panel in chart.panels) else min(COLUMNS, len(chart.panels))


def _image(panel: Panel, wide: bool = False) -> str:
    """As an image, an SVG can neither run a script nor clash with the page's styles."""
    figure = figure_of([panel], COLUMNS if wide else 1)
    if layout := figure.get_layout_engine():  # left to savefig, it would draw everything twice
        layout.execute(figure)
        figure.set_layout_engine(None)
    svg = io.StringIO()
    figure.savefig(svg, format="svg", dpi=160, metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    text = NOT_IN_XML.sub("\ufffd", svg.getvalue())
    return f"data:image/svg+xml;base64,{base64.b64encode(text.encode()).decode()}"


def _styles(rows: pd.DataFrame) -> Iterator[str]:
    """The class of each column's cells."""
    for _, column in rows.items():
        cells = [as_text(value) for value in column.to_numpy()]
        longest = max(map(len, cells))
        yield (
            "number"
            if is_numeric(cells)
            else "long"
            if longest > 50
            else "phrase"
            if longest > 20
            else "words"
        )
