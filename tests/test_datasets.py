import numpy as np
import pytest
import xarray as xr

from fincompute.datasets import assemble


def test_it_makes_what_xarray_would():
    data = {
        "price": xr.Variable(("period", "agent"), np.ones((3, 2)), {"units": "1"}),
        "gap": xr.Variable((), 0.1),
    }
    coords = {
        "period": xr.Variable("period", [5, 6, 7], {"units": "1"}),
        "name": xr.Variable("agent", ["a", "b"]),
    }
    ours, theirs = assemble(data | coords, {"seed": 0}, ["name"]), xr.Dataset(data, coords, {"seed": 0})
    xr.testing.assert_identical(ours, theirs)
    xr.testing.assert_identical(ours.sel(period=6), theirs.sel(period=6))


def test_sizes_must_agree():
    with pytest.raises(ValueError, match="conflicting sizes"):
        assemble({"a": xr.Variable("x", [1]), "b": xr.Variable("x", [1, 2])}, {})
