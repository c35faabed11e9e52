"""A result's page, as matplotlib figures or as HTML."""

import base64
import io
import pkgutil
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from fincompute import __version__
from fincompute.errors import InputError
from fincompute.report.destination import outside_stores, replacing
from fincompute.report.drawing import COLUMNS, figure_of, house_style
from fincompute.report.page import Chart, Page, Panel, as_text
from fincompute.report.source import Selection, Source, provenance
from fincompute.store.files import Location

PAGES = {
    "calibration": "calibration:calibration_page",
    "calibration-backtest": "ranking:ranking_page",
    "price": "price:price_page",
    "var": "risk:var_page",
    "var-backtest": "risk:backtest_page",
    "economy": "economy:economy_page",
    "estimation": "estimation:estimation_page",
    "sweep": "sweep:sweep_page",
    "unfinished": "render:unfinished_page",
}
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
        Only these rows of a calibration, as for `open_results`.

    Returns
    -------
    dict of matplotlib.figure.Figure
        By the names of the report's sections, such as `smiles`. Pyplot does not hold them.
    """
    page = _page_of(Source(result, Selection(symbol, model, time)))
    with house_style():
        return {
            part.name: figure_of(part.panels, _columns(part))
            for part in page.parts
            if isinstance(part, Chart)
        }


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
        Only these rows of a calibration, as for `open_results`.
    """
    source, target = Source(result, Selection(symbol, model, time)), outside_stores(path)
    if target.exists() and target.stat().st_size:
        with target.open("rb") as file:
            if SIGNATURE not in file.read(512):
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
    with house_style():
        html = templates.get_template("page.html").render(
            page=_page_of(source), store=source.name, made_by=provenance(source.data), version=__version__
        )
    with replacing(target) as draft:
        draft.write_text(NOT_IN_XML.sub("\ufffd", html), encoding="utf-8")
    return Path(path).expanduser()


def unfinished_page(source: Source) -> Page:
    kind = source.data.attrs["fincompute_kind"]
    flag = "The job is still running, or it was stopped. Run it again with this store, and it carries on."
    return Page("Unfinished job", f"This {kind} job has no result yet.", {}, [flag], [])


def _page_of(source: Source) -> Page:
    if source.kind not in PAGES:
        raise InputError(f"There is no report for {source.kind} results. An export writes them as tables.")
    page: Page = pkgutil.resolve_name(f"fincompute.report.{PAGES[source.kind]}")(source)
    filled = [part for part in page.parts if len(part.panels if isinstance(part, Chart) else part.rows)]
    return page._replace(parts=filled)


def _columns(chart: Chart) -> int:
    return COLUMNS if any(panel.wide for panel in chart.panels) else min(COLUMNS, len(chart.panels))


def _image(panel: Panel, wide: bool = False) -> str:
    """As an image, an SVG can neither run a script nor clash with the page's styles."""
    figure, svg = figure_of([panel], COLUMNS if wide else 1), io.StringIO()
    if layout := figure.get_layout_engine():  # left to savefig, it would draw everything twice
        layout.execute(figure)
        figure.set_layout_engine(None)
    figure.savefig(svg, format="svg", dpi=160, metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    text = NOT_IN_XML.sub("\ufffd", svg.getvalue())
    return f"data:image/svg+xml;base64,{base64.b64encode(text.encode()).decode()}"


def _styles(rows: pd.DataFrame) -> Iterator[str]:
    """The class of each column's cells."""
    for _, column in rows.items():
        cells = [as_text(value) for value in column.to_numpy()]
        numeric = all(re.fullmatch(r"([-+\d.,e%±*?\s]|to|inf)*", cell) for cell in cells)
        yield "number" if numeric else "long" if max(map(len, cells)) > 50 else "words"
