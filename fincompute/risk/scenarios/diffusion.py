"""A block's shocks under a diffusion, and the direction among its normals in which a book loses."""

import math

import numpy as np

from fincompute.core.times import TRADING_DAYS
from fincompute.device.base import Device
from fincompute.device.jit import Array
from fincompute.risk.book.marking import TAIL_DEVIATIONS, MarkedBook
from fincompute.risk.book.revaluation import Valuation
from fincompute.risk.markets.diffusions import FactorModel
from fincompute.risk.markets.memo import remembered
from fincompute.risk.scenarios.centres import recentre
from fincompute.risk.scenarios.diffused_vols import DiffusedVols, VolLayout, derive_vol_shocks
from fincompute.risk.scenarios.draws import (
    MIXING_LIMIT,
    MIXING_NODES,
    Draws,
    draw_normals,
    mixing_scales,
    scale_to_student_t,
)
from fincompute.risk.scenarios.matmul import PackedTriangular, multiply, pack
from fincompute.risk.scenarios.strata import stratify
from fincompute.risk.slabs import SlabWorkspace
from fincompute.risk.vols.rule import NOISES

FEWEST_SCREENED_FACTORS = 128
"""With fewer, a GPU's product waits on memory and not on arithmetic, so TF32 would save nothing."""
ANGLES = np.radians([30, 60, 90, 120, 150, 210, 240, 270, 300, 330])
"""Of the rays that turn from a return towards a noise of the vols."""
FAR_DEVIATIONS = 4.0


class DiffusionScenarios:
    """Shocks are a year's. The normals are the factors', the stocks' own, the t's scale, and the vols'."""

    def __init__(self, model: FactorModel, dtype: str, vols: DiffusedVols | None = None) -> None:
        self.model = model
        self.dtype = dtype
        self.vols = vols
        stocks, self.factors = model.loadings.shape
        self._specific = model.specific_vol if model.specific_vol.any() else np.empty(0)
        self._mixing = np.empty(0) if model.dof is None else mixing_scales(model.dof)
        self._stock_normals = self.factors + len(self._specific) + (model.dof is not None)
        self._normals = self._stock_normals + (vols.normals if vols else 0)
        scales = np.ones(4 * math.ceil(self._normals / 4), dtype)
        scales[self.factors :][: len(self._specific)] = self._specific
        self._scales = scales.reshape(-1, 4)
        """Each normal's standard deviation, in fours, as the generator gives them."""
        self._first_row = self.factors if len(self._specific) else 0
        self._shock_rows = scales.size if len(self._specific) else stocks
        if vols:
            vol = model.vol[vols.stocks]
            per_vol = np.divide(1, vol, out=np.zeros(len(vol)), where=vol > 0).astype(dtype)
            self._layout = VolLayout(
                self._first_row + vols.stocks, per_vol, self._stock_normals, self._shock_rows
            )
            self._shock_rows += vols.rows
        self.rows = max(self._normals, stocks) + (vols.rows if vols else 0)
        """About the height of the tallest slab."""
        self.walks = stocks * max(1, self.factors // 1024)
        """About how many random walks a trial costs."""
        self.gains_from_tf32 = dtype == "float32" and self.factors >= FEWEST_SCREENED_FACTORS

    def valuation(self, book: MarkedBook, horizon: int) -> Valuation:
        years = horizon / TRADING_DAYS
        drift = (self.model.drift - self.model.vol**2 / 2) * years
        vols = self.vols and self.vols.weights_at(book, horizon, self._layout)
        return book.valuation(
            horizon, vols, scale=math.sqrt(years), drift=drift, dtype=self.dtype, first_row=self._first_row
        )

    def shocks(self, workspace: SlabWorkspace, draws: Draws, trials: Array) -> Array:
        """Slabs for these trial numbers, with each shock in the row that `valuation` gives it."""
        return self._to_shocks(workspace, self.normals(workspace, draws, trials))

    def normals(self, workspace: SlabWorkspace, draws: Draws, trials: Array) -> Array:
        """Those from which the shocks are made. The stocks' own are at their specific vols."""
        normals = self._room_for_normals(workspace, len(trials))
        self._draw(workspace, draws, trials, normals)
        return normals

    def probabilities(self, workspace: SlabWorkspace, trials: Array) -> Array:
        """Under centres, what the last `shocks` found that each trial's stratum stands for."""
        return workspace.array("probabilities", trials.shape, self.dtype)

    def shocks_at(self, workspace: SlabWorkspace, points: Array) -> Array:
        """For slabs of given standard normals, on a CPU."""
        normals = self._room_for_normals(workspace, len(points))
        normals[:, : self._normals] = points * self._scales.reshape(-1, 1)[: self._normals]
        return self._to_shocks(workspace, normals)

    def _loadings(self, device: Device) -> PackedTriangular:
        return remembered(self.model.loadings, (device.kind, self.dtype), lambda: self._pack(device))

    def _pack(self, device: Device) -> PackedTriangular:
        packed = pack(device, self.model.loadings, self.dtype)
        device.wait()  # other threads will read it
        return packed

    def _room_for_normals(self, workspace: SlabWorkspace, slabs: int) -> Array:
        """Where stocks have shocks of their own, these slabs will hold the shocks too."""
        drawn = self._scales.size
        if not len(self._specific):
            return workspace.slabs("normals", slabs, drawn, self.dtype)
        written = self.factors + self._loadings(workspace.device).rows
        out = workspace.slabs("normals", slabs, max(self._shock_rows, written), self.dtype)
        if written > drawn:
            out[:, drawn:written] = 0
        return out

    def _draw(self, workspace: SlabWorkspace, draws: Draws, trials: Array, out: Array) -> None:
        seed, stream, strata, centres = draws
        count = len(trials)
        scales = workspace.put("scales", self._scales)
        if not len(strata.direction):
            workspace.launch(draw_normals, count, seed, stream, trials, scales, out)
            return
        ones = workspace.device.xp.ones_like(scales)
        workspace.launch(draw_normals, count, seed, stream, trials, ones, out)
        strata = workspace.put("strata", strata)
        shifts = workspace.array("shifts", trials.shape, self.dtype)
        first_scales = (ones if centres else scales).ravel()
        workspace.launch(stratify, count, seed, stream + 1, trials, strata, first_scales, shifts, out)
        if centres:
            terms = trials, strata.direction, workspace.put("centres", centres), scales.ravel()
            own = workspace.array("own centres", trials.shape, np.uint32)
            workspace.launch(recentre, count, *terms, own, shifts, out, self.probabilities(workspace, trials))

    def _to_shocks(self, workspace: SlabWorkspace, normals: Array) -> Array:
        device = workspace.device
        count = len(normals)
        if len(self._mixing):
            mixing = workspace.put("mixing", self._mixing)
            per_trial = workspace.array("mixing scales", (count, workspace.width), self.dtype)
            workspace.launch(scale_to_student_t, count, self._stock_normals - 1, mixing, per_trial, normals)
        loadings = self._loadings(device)
        if len(self._specific):  # the factors' part is added onto the stocks' own shocks, where they lie
            shocks = normals
            multiply(device, loadings, normals, shocks, onto=self.factors)
        else:
            shocks = workspace.slabs("shocks", count, max(self._shock_rows, loadings.rows), self.dtype)
            multiply(device, loadings, normals, shocks)
        if self.vols:
            workspace.launch(derive_vol_shocks, count, workspace.put("vols", self._layout), normals, shocks)
        return shocks

    def loss_direction(self, book: MarkedBook, horizon: int) -> Array:
        """The unit vector of normals along which the book loses most, to first order or to second."""
        root_years = math.sqrt(horizon / TRADING_DAYS)
        slope, curvature = book.sensitivities(self.model.vol * root_years)
        by_noise = np.empty(0)
        if self.vols:
            by_return, by_noise = self.vols.exposures(book, horizon, self._layout)
            slope[self.vols.stocks] += by_return / root_years
        direction = np.append(self._pull_back(-slope), -by_noise / root_years)
        if (curvature < 0).any():  # short options may lose more by curvature, to either side
            bend = self._pull_back(curvature)
            concavity = np.maximum(-curvature, 0)
            for _ in range(12):  # power iteration
                bend = self._pull_back(concavity * self._push(_unit(bend)))
            if np.linalg.norm(bend) * TAIL_DEVIATIONS * root_years / 2 > np.linalg.norm(direction):
                direction = np.append(bend, np.zeros(len(by_noise)))
        direction = _unit(direction)
        if len(self._mixing):
            direction = np.insert(direction, self._stock_normals - 1, 0.0)
            direction = self._with_scale(direction, TAIL_DEVIATIONS)
        return direction.astype(self.dtype)

    def rays(self, stocks: Array, direction: Array) -> Array:
        """Unit vectors along the direction and these stocks' returns, and between them and vols' noises."""
        returns = np.zeros((len(stocks), self._normals))
        for row, stock in zip(returns, stocks, strict=True):
            along = _unit(self._pull_back(1.0 * (np.arange(len(self.model.loadings)) == stock)))
            row[: len(along)] = along
        rays = [returns, -returns, np.outer([1, -1], direction)]
        if self.vols:
            first = self._stock_normals
            noises = np.zeros((self.vols.normals, self._normals))
            noises[:, first:] = np.eye(self.vols.normals)
            planes = [(direction, noises[0])]
            for own, row in zip(noises[1:].reshape(len(stocks), NOISES, -1), returns, strict=True):
                planes += [(row, noise) for noise in (noises[0], *own)]
            rays += [np.outer(np.cos(ANGLES), one) + np.outer(np.sin(ANGLES), other) for one, other in planes]
        every = np.vstack(rays)
        if len(self._mixing):
            every = np.vstack([every, self._with_scale(every, FAR_DEVIATIONS)])
        units: Array = every / np.maximum(np.linalg.norm(every, axis=1, keepdims=True), 1e-9)
        return units

    def _with_scale(self, directions: Array, distance: float) -> Array:
        """Under Student's t, a large move is likeliest with part of its distance spent on a large scale."""
        angles = np.linspace(0, math.pi / 2, 91)
        nodes = np.linspace(-MIXING_LIMIT, MIXING_LIMIT, MIXING_NODES)
        best = angles[np.argmax(np.cos(angles) * np.interp(distance * np.sin(angles), nodes, self._mixing))]
        turned: Array = directions * math.cos(best)
        turned[..., self._stock_normals - 1] = math.sin(best)
        return turned

    def _push(self, independent: Array) -> Array:
        """From the normals to the stocks' shocks."""
        own = self._specific * independent[self.factors :] if len(self._specific) else 0.0
        shocks: Array = self.model.loadings @ independent[: self.factors] + own
        return shocks

    def _pull_back(self, exposures: Array) -> Array:
        """From exposures to the stocks, to exposures to the normals: the transpose of `_push`."""
        return np.append(exposures @ self.model.loadings, self._specific * exposures[: len(self._specific)])


def _unit(vector: Array) -> Array:
    length = float(np.linalg.norm(vector))
    return vector / length if length else np.full(len(vector), len(vector) ** -0.5)
