"""Single instructions of a GPU, for use within `in_hardware` variants."""

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

_REGISTERS = {
    types.float64: "d",
    types.float32: "f",
    types.int64: "l",
    types.uint64: "l",
    types.int32: "r",
    types.uint32: "r",
}


def instruction(opcode: str, kind: Any, operands: int = 1, stays: bool = False) -> Callable[..., Any]:
    """A PTX instruction whose result and one or two operands have this numba type.

    The compiler may move it, or drop it if it is not used, unless it `stays`.
    """
    text = f"{opcode} {', '.join(f'${place}' for place in range(operands + 1))};"
    constraints = "=" + ",".join(_REGISTERS[kind] * (operands + 1))

    def build(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        register = context.get_value_type(kind)
        code = ir.InlineAsm(ir.FunctionType(register, [register] * operands), text, constraints, stays)
        return builder.call(code, arguments, attrs=() if stays else ("readnone", "nounwind"))

    def unary(_typing: Any, x: Any) -> Any:
        return kind(kind), build

    def binary(_typing: Any, x: Any, y: Any) -> Any:
        return kind(kind, kind), build

    return cast(Callable[..., Any], intrinsic(unary if operands == 1 else binary))
