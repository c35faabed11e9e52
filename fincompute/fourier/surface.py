"""Price every slice of a grid, a team a slice."""

import math
from typing import NamedTuple

import numpy as np

from fincompute.device.choice import Device
from fincompute.device.jit import Array, routine
from fincompute.device.launch import TeamKernel, slot_count
from fincompute.device.team import lanes, leads, sync
from fincompute.fourier.grid import Grid
from fincompute.fourier.slices import Accuracy, price_slice
from fincompute.fourier.spectrum import Spectrum, spectrum_of
from fincompute.fourier.workspace import Workspace, workspace_at, workspaces
from fincompute.models import Model


class Surface(NamedTuple):
    values: Array
    """A column a point: its time value, then its put's sensitivities, all over the discounted forward."""
    errors: Array
    """A bound on the error in each slice's prices, in the same unit."""


def price_grid(
    device: Device,
    model: type[Model],
    parameters: Array,
    grid: Grid,
    accuracy: Accuracy,
    varied: tuple[int, ...] = (),
) -> Surface:
    """Price a grid on the host. `parameters` has one row, or one for each slice."""
    slices, xp = len(grid.tau), device.xp
    slots = slot_count(device, slices, grain=32)
    surface = Surface(xp.empty((len(varied) + 1, len(grid.log_moneyness))), xp.empty(slices))
    work = workspaces(device, slots, parameters.shape[1], len(varied))
    inputs = device.put((parameters, grid, np.array(varied, np.int64)))
    _price_slices(device, slices, spectrum_of(model), *inputs, accuracy, work, surface, slots=slots)
    return device.get(surface)


@routine
def load_state(work: Workspace, parameters: Array, tau: float) -> None:
    sync()
    for i in lanes(len(work.state)):
        work.state[i] = parameters[i] if i < len(parameters) else tau


@TeamKernel
def _price_slices(
    index: int,
    slot: int,
    spectrum: Spectrum,
    parameters: Array,
    grid: Grid,
    varied: Array,
    accuracy: Accuracy,
    scratch: Workspace,
    surface: Surface,
) -> None:
    work = workspace_at(scratch, slot)
    strikes = grid.log_moneyness[grid.edges[index] : grid.edges[index + 1]]
    load_state(work, parameters[index % len(parameters)], grid.tau[index])
    error = price_slice(spectrum, work, strikes, varied, accuracy)
    for row in range(len(surface.values)):
        values = surface.values[row, grid.edges[index] :]
        for i in lanes(len(strikes)):
            values[i] = work.values[row, i] if error < math.inf else math.nan
    if leads():
        surface.errors[index] = error
