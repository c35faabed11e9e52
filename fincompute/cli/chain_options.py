"""The options of the commands that read and fit option chains."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from fincompute.calibration.settings import Loss, Search
from fincompute.errors import InputError

Repeated = Annotated[tuple[str, ...], Parameter(negative="")]


@Parameter(name="*", group="Reading: what is not set comes from the file")
@dataclass(frozen=True, kw_only=True)
class Reading:
    clean: bool = True
    """Drop unusable quotes and take forwards from put-call parity."""
    rate: float | None = None
    """A continuously compounded rate; 0.05 is 5%."""
    dividend: float | None = None
    """A continuous yield. With it, forwards come from the spot and the rate."""
    spot: float | None = None
    """The price of the underlying."""
    symbol: str | None = None
    """The underlying's name."""
    quote_time: str | None = None
    """When the quotes were taken: a date, a time of day, or both."""
    expiry: str | None = None
    """The expiry, for a file that holds one and does not name it."""
    time_zone: str | None = None
    """The zone of stamps that name none, such as America/Chicago."""
    exchange: str | None = None
    """Whose hours and holidays apply, such as XNYS, XLON or 24/7."""
    exercise: Literal["european", "american"] | None = None
    """The exercise style."""
    futures: bool | None = None
    """The options are on futures."""
    date_order: Literal["dmy", "mdy"] | None = None
    """Whether 01/02/2024 has its day first or its month."""
    wings: float | None = None
    """Keep strikes within this many standard deviations of the forward."""
    min_days: float | None = None
    """Leave out nearer expiries."""
    sides: Literal["otm", "both"] | None = None
    """Keep each strike's out-of-the-money option, or both its call and its put."""


@Parameter(name="*", group="Fitting")
@dataclass(frozen=True, kw_only=True)
class Fitting:
    loss: Loss = "vol"
    """The error in implied vol, or in price weighted by 1 / spread."""
    bound: Repeated = ()
    """A parameter's range, such as kappa=0.5:10. Repeat it for others."""
    fix: Repeated = ()
    """A parameter to hold, such as kappa=3."""
    start: Repeated = ()
    """Where to start, such as v0=0.04."""
    feller: Annotated[bool, Parameter(negative="")] = False
    """Keep 2 kappa theta at or above sigma^2."""
    search: Search = "auto"
    """auto starts from the fit before where it can; global always searches; local never does."""
    tie: float = 0.0
    """Hold each fit near the last: to move a parameter by its own size costs as much as this loss."""
    terms: int | None = None
    """Fit with exactly this many Fourier-cosine terms."""
    seed: int = 0
    """Of the global search."""


DEFAULT_READING, DEFAULT_FITTING = Reading(), Fitting()


def job_settings(
    paths: list[Path], models: tuple[str, ...], reading: Reading, fitting: Fitting
) -> dict[str, Any]:
    """The options, as a job's settings."""
    settings = asdict(fitting)
    del settings["bound"], settings["fix"]
    ranges = _assignments("--bound", fitting.bound)
    return settings | {
        "paths": paths,
        "model": [name.strip() for given in models for name in given.split(",")],
        "read": {name: value for name, value in asdict(reading).items() if value is not None},
        "bounds": {name: ends.split(":") for name, ends in ranges.items()},
        "fixed": _assignments("--fix", fitting.fix),
        "start": _assignments("--start", fitting.start),
    }


def _assignments(option: str, given: tuple[str, ...]) -> dict[str, str]:
    example = "kappa=0.5:10" if option == "--bound" else "kappa=3"
    for text in given:
        if text.count("=") != 1 or text.count(":") != example.count(":"):
            raise InputError(f"{option} takes the form {example}, not {text!r}")
    return dict(text.split("=") for text in given)
