"""From a job's settings to its assets, on one curve of discount factors."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fincompute.core.errors import InputError
from fincompute.device.jit import Array
from fincompute.jobs.price.assets import Assets, matrix_for, symbol_of
from fincompute.jobs.price.origin import NO_FIT, Origin, origin_of
from fincompute.jobs.price.settings import LISTED, PriceSettings
from fincompute.jobs.price.sources import OWN_CURVE, Source, asset_of, fit_in
from fincompute.models import Model
from fincompute.models.curve import Curve
from fincompute.montecarlo.curve import Asset

Names: TypeAlias = list[str] | range | None
"""Of the assets. One that was given on its own has none, and its results have no dimension `asset`."""


class Market(NamedTuple):
    assets: list[Asset]
    correlation: Array | None = None
    names: Names = None


def market_of(settings: PriceSettings) -> tuple[Market, Origin]:
    """And the fits that it came from, if any."""
    own: Any = settings  # with one asset, none of its settings is a list
    if tables := _tables(settings):
        found = [_found(settings, table, number) for number, table in enumerate(tables)]
        market = _several(settings, tables, found)
    elif settings.correlation is not None:
        raise InputError("correlation is of several assets. Give assets, or a spot or a symbol for each.")
    else:
        found = [settings.source.found()]
        market = Market([asset_of(found[0], own.spot, own.rate, own.dividend)])
    fits = list(map(fit_in, found))
    if not any(hasattr(fit, "extrapolates") for fit in fits):
        return market, NO_FIT
    return market, origin_of(fits, settings.contracts(), [curve.spot for _, curve in market.assets])


def _tables(settings: PriceSettings) -> list[dict[str, Any]]:
    """What is given for each asset on its own, if there are several."""
    lists = {name: values for name in LISTED if isinstance(values := getattr(settings, name), list)}
    if isinstance(assets := settings.model, Assets):
        tables = [
            {"model": model, "name": name} for model, name in zip(assets.models, assets.names, strict=True)
        ]
    elif settings.assets:
        tables = [each.model_dump(exclude_defaults=True) for each in settings.assets]
    else:
        tables = [{}] * max((len(values) or 1 for values in lists.values()), default=0)
    for name, values in lists.items():
        if len(values) != len(tables):
            raise InputError(f"{name} must have an entry for each asset, so {len(tables)}, not {len(values)}")
        tables = [{name: value} | table for value, table in zip(values, tables, strict=True)]
    return tables


def _found(settings: PriceSettings, table: dict[str, Any], number: int) -> Any:
    """An asset with neither parameters nor a calibration takes those of the job."""
    shared = Source() if table.keys() & {"parameters", "calibration"} else settings.source
    source = shared._replace(**{name: table[name] for name in table.keys() & Source._fields})
    with _naming(table, number):
        source.check()
        return source.found()


def _several(settings: PriceSettings, tables: list[dict[str, Any]], found: list[Any]) -> Market:
    """The `rate` discounts or, if it is left out, the first fit. Every fit keeps its forwards."""
    is_model = [isinstance(each, Model) for each in found]
    if not any(is_model) and (settings.rate is not None or isinstance(settings.dividend, float)):
        raise InputError(OWN_CURVE)
    assets = []
    for number, table in enumerate(tables):
        # Beside a fit, one number is meant for the plain models.
        shared: Any = {"spot": settings.spot, "dividend": settings.dividend}
        own = (shared if is_model[number] or not any(is_model) else {}) | table
        rate = settings.rate if is_model[number] else None
        with _naming(table, number):
            assets.append(asset_of(found[number], own.get("spot"), rate, own.get("dividend")))
    if not all(is_model):
        rates = assets[is_model.index(settings.rate is not None)].curve
        follows = [each and settings.rate is None for each in is_model]
        assets = [_discounted(asset, rates, each) for asset, each in zip(assets, follows, strict=True)]
    given = settings.model.correlation if isinstance(settings.model, Assets) else None
    correlation = matrix_for(given if settings.correlation is None else settings.correlation, len(assets))
    names = [table.get("name") or symbol_of(each) for table, each in zip(tables, found, strict=True)]
    return Market(assets, correlation, _distinct(names))


def _discounted(asset: Asset, rates: Curve, follows: bool) -> Asset:
    """With the discount factors of that curve. If it `follows` them, its forward grows at their rates too."""
    nodes = np.union1d(asset.curve.nodes, rates.nodes)
    log_discounts = np.log(rates.discount(nodes))
    growths = asset.curve.growth(nodes) - follows * log_discounts
    return asset._replace(curve=Curve(asset.curve.spot, nodes, growths, log_discounts))


def _distinct(names: Sequence[str | None]) -> Names:
    """An asset with no name has its number, and a name that repeats gains it."""
    if not any(names):
        return range(len(names))
    return [
        name if name and names.count(name) == 1 else f"{name or ''} {number}".strip()
        for number, name in enumerate(names)
    ]


@contextmanager
def _naming(table: dict[str, Any], number: int) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"asset {table.get('name') or table.get('symbol') or number}: {error}") from None
