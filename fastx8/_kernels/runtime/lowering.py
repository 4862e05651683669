"""How a vector is represented in LLVM, for the modules that define operations on it.

LLVM takes a vector apart lane by lane between basic blocks unless its lane count is a power of two.
So any other count is held as a struct of such pieces, the largest first: 24 lanes are 16 + 8.
"""

from collections.abc import Callable, Iterator
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.typeconv import Conversion
from numba.extending import lower_cast, models, register_model

_I32 = ir.IntType(32)


class Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"{dtype}x{lanes}")

    def can_convert_from(self, typing: Any, other: Any) -> Any:
        """A number may stand for a vector that has it in every lane."""
        return Conversion.unsafe if isinstance(other, types.Number) else None


def piece_sizes(lanes: int) -> list[int]:
    return [1 << bit for bit in reversed(range(lanes.bit_length())) if lanes >> bit & 1]


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        lane = manager.lookup(vector.dtype).get_value_type()
        parts = [ir.VectorType(lane, size) for size in piece_sizes(vector.lanes)]
        super().__init__(manager, vector, ir.LiteralStructType(parts) if parts[1:] else parts[0])


def pieces(builder: Any, value: Any) -> list[Any]:
    if isinstance(value.type, ir.VectorType):
        return [value]
    return cgutils.unpack_tuple(builder, value)


def join(builder: Any, parts: list[Any]) -> Any:
    return cgutils.make_anonymous_struct(builder, parts) if parts[1:] else parts[0]


def each_piece(builder: Any, emit: Callable[..., Any], *values: Any) -> Any:
    """Apply `emit` to the matching pieces of vectors with one lane count."""
    columns = zip(*(pieces(builder, value) for value in values), strict=True)
    return join(builder, [emit(*column) for column in columns])


def type_suffix(vector_type: Any) -> str:
    return f"v{vector_type.count}{vector_type.element.intrinsic_name}"


def call_llvm(builder: Any, name: str, result: Any, args: list[Any]) -> Any:
    function_type = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), args)


def call_lanewise(builder: Any, name: str, args: list[Any]) -> Any:
    def emit(*parts: Any) -> Any:
        kind = parts[0].type
        return call_llvm(builder, f"llvm.{name}.{type_suffix(kind)}", kind, list(parts))

    return each_piece(builder, emit, *args)


def shuffle(builder: Any, first: Any, second: Any, picks: list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(_I32, len(picks)), picks)
    return builder.shuffle_vector(first, second, mask)


def broadcast(builder: Any, scalar: Any, lanes: int) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, 1), None)
    one = builder.insert_element(empty, scalar, _I32(0))
    return join(builder, [shuffle(builder, one, empty, [0] * size) for size in piece_sizes(lanes)])


@lower_cast(types.Number, Vector)
def _spread(context: Any, builder: Any, number: Any, vector: Vector, value: Any) -> Any:
    return broadcast(builder, context.cast(builder, value, number, vector.dtype), vector.lanes)


def as_vectors(context: Any, builder: Any, kinds: Any, values: Any, like: Vector) -> list[Any]:
    """The values, with each scalar cast and spread into a vector such as `like`."""
    return [
        value if isinstance(kind, Vector) else _spread(context, builder, kind, like, value)
        for kind, value in zip(kinds, values, strict=True)
    ]


def address(context: Any, builder: Any, kinds: Any, args: Any, span: Any) -> Any:
    """The pointer to flat position `args[1]` of the array `args[0]`, valid for `span` elements."""
    array = context.make_array(kinds[0])(context, builder, args[0])
    index = context.cast(builder, args[1], kinds[1], types.intp)
    if config.BOUNDSCHECK and span is not None:
        end = builder.add(index, index.type(span) if isinstance(span, int) else span)
        for edge in (index, end):
            cgutils.do_boundscheck(context, builder, edge, builder.add(array.nitems, end.type(1)))
    return builder.gep(array.data, [index], inbounds=span is not None)


def _piece_pointers(builder: Any, pointer: Any, sizes: list[int]) -> Iterator[Any]:
    for n, size in enumerate(sizes):
        kind = ir.VectorType(pointer.type.pointee, size).as_pointer()
        yield builder.bitcast(builder.gep(pointer, [_I32(sum(sizes[:n]))]), kind)


def load_vector(builder: Any, pointer: Any, lanes: int) -> Any:
    sources = _piece_pointers(builder, pointer, piece_sizes(lanes))
    return join(builder, [builder.load(source, align=1) for source in sources])


def store_vector(builder: Any, pointer: Any, value: Any) -> None:
    parts = pieces(builder, value)
    targets = _piece_pointers(builder, pointer, [part.type.count for part in parts])
    for part, target in zip(parts, targets, strict=True):
        builder.store(part, target, align=1)
