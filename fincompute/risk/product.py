"""The stage that correlates normals: a matrix product that skips each row's trailing zeros.

A Cholesky factor so costs half of a dense product. A GPU hands panels of rows to its BLAS. A CPU keeps a
tile of the result in vector registers, which spares the packing that a BLAS does on every call, and sums
each element in one fixed order, so that a trial has the same bits in any block and on any thread.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic

from fincompute.device.choice import Device
from fincompute.device.jit import Array, cpu_kernel
from fincompute.risk.slabs import CACHED_SLABS, WIDTH, as_matrix

CPU_WIDTH = WIDTH["cpu"]
TILE_ROWS = 6
TILE_BYTES = 256 if "+avx512f" in (config.CPU_FEATURES or get_host_cpu_features()) else 64
"""As wide as the registers allow."""
CACHED_BYTES = 2**19
"""The normals that stay in the second-level cache while the matrix streams past them."""
GPU_PANEL_ROWS = 128


class Staircase(NamedTuple):
    """A matrix in panels of rows, each cut after its last column that is not all zero."""

    entries: Array
    """The panels, each transposed, one below the other."""
    starts: Array
    """The row of `entries` at which each panel starts, and then their number."""

    @property
    def rows(self) -> int:
        """The rows of a product: the matrix's, rounded up to whole panels."""
        return int((len(self.starts) - 1) * self.entries.shape[1])


def staircase(device: Device, matrix: Array, dtype: Any) -> Staircase:
    height = TILE_ROWS if device.kind == "cpu" else min(GPU_PANEL_ROWS, len(matrix))
    tops = np.arange(0, len(matrix), height)
    depths = np.maximum.reduceat(matrix.shape[1] - (matrix != 0)[:, ::-1].argmax(axis=1), tops)
    starts = np.append(0, depths.cumsum())
    entries = np.zeros((starts[-1], height), dtype)
    for top, start, depth in zip(tops, starts, depths, strict=False):
        panel = matrix[top : top + height, :depth]
        entries[start : start + depth, : len(panel)] = panel.T
    return Staircase(device.put(entries), starts)


def multiply(device: Device, matrix: Staircase, normals: Array, out: Array) -> None:
    """`out[slab] = matrix @ normals[slab]`, where `normals` may have more rows than the matrix reads."""
    if device.kind == "cpu":
        _multiply_by_tiles(matrix.entries, matrix.starts, normals, out)
        return
    height, normals, out = matrix.entries.shape[1], as_matrix(normals), as_matrix(out)
    for panel, (start, end) in enumerate(pairwise(matrix.starts.tolist())):
        rows = out[panel * height : (panel + 1) * height]
        device.xp.matmul(matrix.entries[start:end].T, normals[: end - start], out=rows)


@cpu_kernel
def _multiply_by_tiles(entries: Array, starts: Array, normals: Array, out: Array) -> None:
    depth = CACHED_BYTES // (CACHED_SLABS * CPU_WIDTH * out.itemsize)
    for group in range(0, len(normals), CACHED_SLABS):
        for first in range(0, normals.shape[1], depth):
            for panel in range(len(starts) - 1):
                columns = entries[starts[panel] : starts[panel + 1]][first : first + depth]
                for slab in range(group, min(group + CACHED_SLABS, len(normals)) if len(columns) else 0):
                    for trial in range(0, CPU_WIDTH, TILE_BYTES // out.itemsize):
                        _tile(
                            columns,
                            normals[slab, first, trial:],
                            out[slab, panel * TILE_ROWS, trial:],
                            first > 0,
                        )


@intrinsic  # type: ignore[untyped-decorator]
def _tile(_typing: Any, columns: Any, normals: Any, out: Any, adds: Any) -> Any:
    """Set one tile, or add to it. `normals` and `out` point at first rows; rows lie `CPU_WIDTH` apart."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        set.add(builder.function.attributes, '"prefer-vector-width"="512"')
        left, right, result = (
            context.make_array(kind)(context, builder, array)
            for kind, array in zip(signature.args[:3], arguments, strict=False)
        )
        lanes = TILE_BYTES * 8 // out.dtype.bitwidth
        vector = ir.VectorType(context.get_value_type(out.dtype), lanes)
        name = f"llvm.fmuladd.v{lanes}f{out.dtype.bitwidth}"
        fma = cgutils.get_or_insert_function(builder.module, ir.FunctionType(vector, [vector] * 3), name)
        everywhere = ir.VectorType(ir.IntType(32), lanes)(None)

        def row_at(array: Any, row: Any) -> Any:
            start = builder.gep(array.data, [builder.mul(row, cgutils.intp_t(CPU_WIDTH))])
            return builder.bitcast(start, vector.as_pointer())

        sums = [cgutils.alloca_once_value(builder, vector(None)) for _ in range(TILE_ROWS)]
        with builder.if_then(arguments[3]):
            for row, total in enumerate(sums):
                builder.store(builder.load(row_at(result, cgutils.intp_t(row)), align=1), total)
        with cgutils.for_range(builder, builder.extract_value(left.shape, 0)) as loop:
            draws = builder.load(row_at(right, loop.index), align=1)
            column = builder.gep(left.data, [builder.mul(loop.index, cgutils.intp_t(TILE_ROWS))])
            for row, total in enumerate(sums):
                entry = builder.load(builder.gep(column, [cgutils.intp_t(row)]))
                spread = builder.insert_element(vector(None), entry, cgutils.int32_t(0))
                spread = builder.shuffle_vector(spread, spread, everywhere)
                builder.store(builder.call(fma, [spread, draws, builder.load(total)]), total)
        for row, total in enumerate(sums):
            builder.store(builder.load(total), row_at(result, cgutils.intp_t(row)), align=1)

    return types.void(columns, normals, out, adds), build
