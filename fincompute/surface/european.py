"""European prices and Greeks under either a model or a surface. `options` are `checked_options`'s."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from fincompute import fourier
from fincompute.core.errors import InputError
from fincompute.device.choice import DeviceName
from fincompute.fourier.options import checked_options
from fincompute.models import Model
from fincompute.surface import greeks as on_surface
from fincompute.surface.model import Surface

if TYPE_CHECKING:
    import xarray as xr

TOLERANCE = 1e-8


def price(
    law: Model | Surface,
    options: Mapping[str, Any],
    device: DeviceName,
    tolerance: float | None = None,
    terms: int | None = None,
) -> Any:
    if isinstance(law, Model):
        return fourier.price(law, **options, tolerance=tolerance or TOLERANCE, terms=terms, device=device)
    if terms is not None:
        raise InputError("terms: a surface has no Fourier series, so leave it out")
    return on_surface.price(law, checked_options(**options), device)


def greeks(law: Model | Surface, options: Mapping[str, Any], device: DeviceName) -> "xr.Dataset":
    from fincompute.fourier import greeks as exact  # xarray is slow to import

    if isinstance(law, Model):
        return exact.greeks(law, **options, device=device)
    return on_surface.greeks(law, checked_options(**options), device)
