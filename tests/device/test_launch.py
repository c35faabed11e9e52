import math
from typing import NamedTuple

import numba
import numpy as np
import pytest

from fincompute.device import known_answer
from fincompute.device.choice import CPU, choose_device
from fincompute.device.jit import routine
from fincompute.device.launch import Plugin, TeamKernel
from fincompute.device.maths import exp
from fincompute.device.team import lanes, leads, sync, team_max, team_sum
from fincompute.errors import DeviceError, InputError
from tests.assembly import assemble_launches


class Rows(NamedTuple):
    values: np.ndarray
    sums: np.ndarray
    peaks: np.ndarray


@routine
def exponentiate(values):
    for i in lanes(len(values)):
        values[i] = exp(values[i])


@TeamKernel
def summarise(row, _slot, transform, rows):
    values = rows.values[row]
    transform(values)
    sync()
    total, peak = 0.0, -math.inf
    for i in lanes(len(values)):
        total += values[len(values) - 1 - i]
        peak = max(peak, values[i])
    total, peak = team_sum(total), team_max(peak)
    if leads():
        rows.sums[row], rows.peaks[row] = total, peak


VALUES = np.random.default_rng(0).normal(size=(5, 37))


def summaries(name="cpu"):
    device = choose_device(name)
    rows = device.put(Rows(VALUES.copy(), np.zeros(5), np.zeros(5)))
    summarise(device, 5, Plugin(exponentiate, numba.void(numba.float64[::1])), rows)
    return device.get(rows)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_one_body_runs_on_either_device(device):
    rows = summaries(device)
    np.testing.assert_allclose(rows.sums, np.exp(VALUES).sum(axis=1), rtol=1e-14)
    np.testing.assert_allclose(rows.peaks, np.exp(VALUES).max(axis=1), rtol=1e-14)


def launch_both():
    summaries()
    known_answer.check(CPU)


@pytest.mark.cuda
def test_kernels_assemble_for_sm_90():
    assert [kernel.spilled_bytes for kernel in assemble_launches(launch_both)] == [0, 0]


def test_a_device_that_computes_wrongly_is_refused(monkeypatch):
    right = known_answer.gaussian_transform

    def faulty(device, items, integrals):
        right(device, items, integrals)
        integrals[1] += 1e-9

    monkeypatch.setattr(known_answer, "gaussian_transform", faulty)
    with pytest.raises(DeviceError, match="known answer"):
        known_answer.check(CPU)


def test_an_unknown_device_is_named():
    with pytest.raises(InputError, match="'gpu'"):
        choose_device("gpu")
