"""`fc.objective`: a calibration's loss, for any optimiser."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fincompute.calibration.book import build_book, fault_of, gather, informative_points
from fincompute.calibration.refine import Candidates, Effort, Problem
from fincompute.calibration.series import TOLERANCE
from fincompute.calibration.settings import FitSettings, Loss
from fincompute.device.choice import DeviceName, choose_device
from fincompute.errors import InputError
from fincompute.fourier.slices import accuracy_for
from fincompute.market import Chain
from fincompute.models import Model, model_class


class Objective:
    """The loss of one snapshot as a function of the parameters. Its quotes stay on the device.

    Attributes
    ----------
    names
        The parameters, in the order that the function takes them.
    bounds
        The model's default bounds, in the form that SciPy's optimisers take.
    """

    def __init__(self, chain: Chain, settings: FitSettings, device: DeviceName) -> None:
        if not isinstance(chain, Chain):
            raise InputError("an objective takes one chain, such as read_chains(path)[0]")
        if fault := fault_of(chain):
            raise InputError(f"this snapshot cannot be fitted ({fault[0]}): {fault[1]}")
        model, target = settings.model_type, choose_device(device)
        book, _ = build_book(gather([chain]), 1, settings.loss)
        if informative_points(book)[0] < len(settings.first_guess):
            raise InputError(
                f"this snapshot has fewer distinct usable quotes than {model.name} has parameters"
            )
        self.names = model.parameter_names()
        self.bounds = [parameter.bounds for parameter in model.parameters().values()]
        self._lowest, self._highest = np.array([each.domain for each in model.parameters().values()]).T.copy()
        limits = settings.limits._replace(lower=self._lowest, upper=self._highest)
        self._problem = Problem(target, model, *target.put((book, limits)))
        self._effort = Effort(accuracy_for(TOLERANCE if book.in_vols else 1e-8, settings.terms))
        self._arguments = (chain, settings, device)

    def __call__(self, x: ArrayLike) -> Any:
        """The loss at `x`, of shape (n,), or at each row of (batch, n); inf outside the model's domain."""
        given = np.asarray(x, dtype=float, order="C")
        if given.ndim not in (1, 2) or given.shape[-1] != len(self.names):
            raise InputError(
                f"x must have {', '.join(self.names)} along its last axis, not shape {given.shape}"
            )
        if np.isnan(given).any():
            raise InputError("x holds NaN")
        device, rows = self._problem.device, given.reshape(-1, len(self.names))
        untied = device.xp.zeros(rows.shape)
        candidates = Candidates(device.xp.zeros(len(rows), int), device.put(rows), untied, untied)
        losses = np.sqrt(device.get(self._problem.refine(candidates, self._effort).cost))
        losses[((rows < self._lowest) | (rows > self._highest)).any(axis=1)] = np.inf
        return float(losses[0]) if given.ndim == 1 else losses

    def __reduce__(self) -> tuple[Any, ...]:  # for optimisers that use a pool of processes
        return Objective, self._arguments


def objective(
    chain: Chain,
    model: str | type[Model] = "heston",
    *,
    loss: Loss = "vol",
    terms: int | None = None,
    device: DeviceName = "auto",
) -> Objective:
    """The function f(x) that `calibrate` minimises, for SciPy's optimisers or any other.

    `x` holds the parameters in the model's order, with shape (n,) or (batch, n).
    The other arguments are `calibrate`'s.
    """
    return Objective(chain, FitSettings(model_class(model).name, loss, terms=terms), device)
