"""A sweep's points: each one's outcome as bytes for a checkpoint, and all of them as one Dataset."""

import io
import itertools
import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from fincompute.store.arrays import blank


class Field(NamedTuple):
    """A variable of a point's result. Thousands of these cost far less than as many of xarray's."""

    dims: list[str]
    attrs: dict[str, Any]
    is_coord: bool
    values: NDArray[Any]


class Result(NamedTuple):
    fields: dict[str, Field]
    attrs: dict[str, Any]


Fields: TypeAlias = dict[int, Field]
Outcome: TypeAlias = Result | str
"""A point's result, or why it has none."""


def pack(outcome: xr.Dataset | str) -> bytes:
    """A line of JSON, then each variable's bytes. Unlike a pickle, it is safe to read from anyone's store."""
    if isinstance(outcome, str):
        return json.dumps(outcome).encode()
    layout, arrays = {}, []
    for name, variable in outcome.variables.items():
        values = np.asarray(variable.values)
        arrays.append(values := np.array(values.tolist(), str) if values.dtype.kind in "OTU" else values)
        layout[name] = [variable.dims, variable.attrs, name in outcome.coords, values.dtype.str, values.shape]
    attrs = {
        name: value for name, value in outcome.attrs.items() if not name.startswith(("job_", "fincompute_"))
    }
    header = json.dumps([layout, attrs], default=lambda array: array.tolist())
    return b"".join([header.encode(), b"\n", *(values.tobytes() for values in arrays)])


def unpack(packed: bytes) -> Outcome:
    stream = io.BytesIO(packed)
    if isinstance(header := json.loads(stream.readline()), str):
        return header
    layout, attrs = header
    fields, offset = {}, stream.tell()
    for name, (dims, field_attrs, is_coord, dtype, shape) in layout.items():
        values = np.frombuffer(packed, dtype, int(np.prod(shape)), offset).reshape(shape)
        fields[name], offset = Field(dims, field_attrs, is_coord, values), offset + values.nbytes
    return Result(fields, attrs)


def stack(outcomes: Sequence[Outcome], grid: Mapping[str, list[Any]]) -> xr.Dataset:
    """The outcomes of a grid's points, given in its order, along its dimensions.

    Shorter variables, and those of failed points, are padded with NaN or "". An attribute or coordinate that
    differs between points becomes a variable, and a name that the grid takes gains the prefix `result_`.
    """
    by_name, attrs = _gather(outcomes, grid)
    sizes: dict[str, int] = {}
    for fields in by_name.values():
        for field in fields.values():
            for dim, size in zip(field.dims, field.values.shape, strict=True):
                sizes[dim] = max(size, sizes.get(dim, 0))

    shape = tuple(map(len, grid.values()))
    coords = {name: xr.Variable(name, values) for name, values in grid.items()}
    variables = {}
    for name, fields in by_name.items():
        first, label = next(iter(fields.values())), f"result_{name}" if name in grid else name
        own = {dim: sizes[dim] for field in fields.values() for dim in field.dims}
        if name in grid and not own and _repeats(fields, grid, name):
            coords[name].attrs = first.attrs
        elif first.is_coord and first.values.shape == tuple(own.values()) and _all_equal(fields):
            coords[label] = xr.Variable(first.dims, first.values, first.attrs)
        else:
            values = _padded(fields, len(outcomes), own).reshape(*shape, *own.values())
            variables[f"{label}_value" if label in sizes else label] = xr.Variable(
                [*grid, *own], values, first.attrs
            )

    reasons = np.array([outcome if isinstance(outcome, str) else "" for outcome in outcomes], object)
    failure = xr.Variable(list(grid), reasons.reshape(shape), {"long_name": "why a point has no result"})
    own_status = variables.get("status", failure.copy(data=np.full(shape, "ok", object)))
    status = xr.DataArray(own_status).where(failure == "", "failed").variable
    status.attrs = {"long_name": "ok, or what went wrong"}
    return xr.Dataset(
        variables | {"status": status, "failure": failure}, coords, attrs | {"sweep_dims": list(grid)}
    )


def _gather(outcomes: Sequence[Outcome], grid: Mapping[str, Any]) -> tuple[dict[str, Fields], dict[str, Any]]:
    """Each variable's field at each point that has it, and the attributes on which the points agree."""
    results = {point: outcome for point, outcome in enumerate(outcomes) if isinstance(outcome, Result)}
    by_name: dict[str, Fields] = {}
    for point, result in results.items():
        for name, field in result.fields.items():
            by_name.setdefault(name, {})[point] = _apart_from(grid, field)
    attrs = {}
    for name in dict.fromkeys(name for result in results.values() for name in result.attrs):
        values = {point: result.attrs[name] for point, result in results.items() if name in result.attrs}
        if len({json.dumps(value) for value in values.values()}) == 1:
            attrs[name] = next(iter(values.values()))
        elif name not in by_name:
            by_name[name] = {point: _as_field(value) for point, value in values.items()}
    return by_name, attrs


def _apart_from(grid: Mapping[str, Any], field: Field) -> Field:
    """A dimension that shares a swept setting's name is dropped if it has one entry, and else renamed."""
    if not grid.keys() & field.dims:
        return field
    single = tuple(
        axis for axis, dim in enumerate(field.dims) if dim in grid and field.values.shape[axis] == 1
    )
    dims = [
        f"result_{dim}" if dim in grid else dim for axis, dim in enumerate(field.dims) if axis not in single
    ]
    return field._replace(dims=dims, values=field.values.squeeze(single))


def _as_field(attribute: Any) -> Field:
    return Field([], {}, False, np.array(attribute if np.isscalar(attribute) else json.dumps(attribute)))


def _repeats(fields: Fields, grid: Mapping[str, list[Any]], name: str) -> bool:
    """Whether these scalars only repeat the swept setting of that name."""
    points = list(itertools.product(*grid.values()))
    return all(
        field.values.item() == points[point][list(grid).index(name)] for point, field in fields.items()
    )


def _all_equal(fields: Fields) -> bool:
    first = next(iter(fields.values()))
    return all(np.array_equal(field.values, first.values) for field in fields.values())


def _padded(fields: Fields, points: int, sizes: Mapping[str, int]) -> NDArray[Any]:
    shape = tuple(sizes.values())
    dtypes = {field.values.dtype for field in fields.values()}
    dtype = np.dtype(object) if any(dtype.kind == "U" for dtype in dtypes) else np.result_type(*dtypes)
    if dtype.kind in "iu" and (len(fields) < points or any(f.values.shape != shape for f in fields.values())):
        dtype = np.dtype(float)  # a zero would pass for a count
    values = blank(dtype, (points, *shape)).copy()
    for point, field in fields.items():
        own = field.values if field.dims == list(sizes) else _spread(field, list(sizes))
        corner: Any = (point, *map(slice, own.shape), ...)
        values[corner] = own.astype(str) if dtype.kind == "O" else own
    return values


def _spread(field: Field, dims: list[str]) -> NDArray[Any]:
    """With a dimension of one entry for each that other points have and this one lacks."""
    lacking = [dim for dim in dims if dim not in field.dims]
    return xr.DataArray(field.values, dims=field.dims).expand_dims(lacking).transpose(*dims).to_numpy()
