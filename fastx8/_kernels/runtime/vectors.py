"""Explicit SIMD vectors for kernels.

A vector has a dtype and a lane count; one wider than a register spans several. Operators work lane
by lane, and a scalar operand takes the vector's dtype. Comparisons give boolean vectors. Loads and
stores address contiguous arrays by flat position in memory, need no alignment, and are checked
under NUMBA_BOUNDSCHECK like any other index.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

_FEATURES = (get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(
    ","
)
REGISTER_BYTES = 64 if "+avx512f" in _FEATURES else 32 if "+avx" in _FEATURES else 16
REGISTER_COUNT = 32 if "+avx512f" in _FEATURES or "+neon" in _FEATURES else 16
LANES32 = REGISTER_BYTES // 4
LANES64 = REGISTER_BYTES // 8

_I32 = ir.IntType(32)
_literal_intrinsic = intrinsic(prefer_literal=True)


class Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"{dtype}x{lanes}")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        lane = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane, vector.lanes))


def _suffix(vector_type: Any) -> str:
    return f"v{vector_type.count}{vector_type.element.intrinsic_name}"


def call_llvm(builder: Any, name: str, result: Any, args: list[Any]) -> Any:
    function_type = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), args)


def call_lanewise(builder: Any, name: str, args: list[Any]) -> Any:
    return call_llvm(builder, f"llvm.{name}.{_suffix(args[0].type)}", args[0].type, args)


def shuffle(builder: Any, first: Any, second: Any, picks: list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(_I32, len(picks)), picks)
    return builder.shuffle_vector(first, second, mask)


def broadcast(builder: Any, scalar: Any, lanes: int) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, lanes), None)
    return shuffle(builder, builder.insert_element(empty, scalar, _I32(0)), empty, [0] * lanes)


def _as_vectors(context: Any, builder: Any, kinds: Any, values: Any, like: Vector) -> list[Any]:
    return [
        value
        if isinstance(kind, Vector)
        else broadcast(builder, context.cast(builder, value, kind, like.dtype), like.lanes)
        for kind, value in zip(kinds, values, strict=True)
    ]


def _common(*operands: Any) -> Vector | None:
    """The one vector type among operands that are otherwise scalars."""
    vectors = {kind for kind in operands if not isinstance(kind, types.Number)}
    vector = vectors.pop() if len(vectors) == 1 else None
    return vector if isinstance(vector, Vector) else None


def address(context: Any, builder: Any, kinds: Any, args: Any, span: Any) -> Any:
    """The pointer to flat position `args[1]` of the array `args[0]`, valid for `span` elements."""
    array = context.make_array(kinds[0])(context, builder, args[0])
    index = context.cast(builder, args[1], kinds[1], types.intp)
    if config.BOUNDSCHECK and span is not None:
        span = index.type(span) if isinstance(span, int) else span
        cgutils.do_boundscheck(context, builder, index, builder.add(array.nitems, index.type(1)))
        end = builder.add(index, span)
        cgutils.do_boundscheck(context, builder, end, builder.add(array.nitems, index.type(1)))
    return builder.gep(array.data, [index], inbounds=span is not None)


def _vector_address(context: Any, builder: Any, kinds: Any, args: Any, like: Vector, n: Any) -> Any:
    pointer = address(context, builder, kinds, args, n)
    return builder.bitcast(pointer, context.get_value_type(like).as_pointer())


def _vector_of(array: Any, lanes: Any) -> Vector | None:
    if array.layout in "CF" and isinstance(lanes, types.IntegerLiteral):
        return Vector(array.dtype, lanes.literal_value)
    return None


def _first_lanes(context: Any, builder: Any, count: Any, kind: Any, lanes: int) -> tuple[Any, Any]:
    """`count` clamped to the lanes, and the mask of that many leading lanes."""
    count = context.cast(builder, count, kind, types.intp)
    for comparison, bound in ((">", count.type(lanes)), ("<", count.type(0))):
        count = builder.select(builder.icmp_signed(comparison, count, bound), bound, count)
    positions = ir.Constant(ir.VectorType(_I32, lanes), list(range(lanes)))
    limit = broadcast(builder, builder.trunc(count, _I32), lanes)
    return count, builder.icmp_signed("<", positions, limit)


@_literal_intrinsic
def load(typing: Any, array: Any, index: Any, lanes: Any) -> Any:
    """`lanes` elements from flat position `index`. `lanes` is a compile-time constant."""
    vector = _vector_of(array, lanes)

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = signature.return_type
        pointer = _vector_address(context, builder, signature.args, args, kind, kind.lanes)
        return builder.load(pointer, align=1)

    return vector and (vector(array, index, lanes), codegen)


@intrinsic
def store(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write a vector of the array's dtype at flat position `index`."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = _vector_address(context, builder, signature.args, args, vector, vector.lanes)
        builder.store(args[2], pointer, align=1)

    fits = array.mutable and vector == _vector_of(array, types.literal(vector.lanes))
    return (types.void(array, index, vector), codegen) if fits else None


@_literal_intrinsic
def load_first(typing: Any, array: Any, index: Any, count: Any, lanes: Any) -> Any:
    """As `load`, but only the first `count` lanes touch memory; the rest are zero."""
    vector = _vector_of(array, lanes)

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = signature.return_type
        span, mask = _first_lanes(context, builder, args[2], count, kind.lanes)
        pointer = _vector_address(context, builder, signature.args, args, kind, span)
        zero = context.get_constant_null(kind)
        name = f"llvm.masked.load.{_suffix(zero.type)}.p0"
        return call_llvm(builder, name, zero.type, [pointer, _I32(1), mask, zero])

    return vector and (vector(array, index, count, lanes), codegen)


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start fetching the cache line of a flat position, which may lie outside the array."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = address(context, builder, signature.args, args, None)
        line = builder.bitcast(pointer, cgutils.voidptr_t)
        call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), [line, _I32(0), _I32(3), _I32(1)])

    return types.void(array, index), codegen


@intrinsic
def at(typing: Any, array: Any, index: Any) -> Any:
    """The element at a flat position, without the cost of supporting negative indices."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(address(context, builder, signature.args, args, 1))

    return (array.dtype(array, index), codegen) if array.layout in "CF" else None


@_literal_intrinsic
def splat(typing: Any, scalar: Any, lanes: Any) -> Any:
    """A vector of the scalar's own type, with the scalar in every lane."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return broadcast(builder, args[0], lanes.literal_value)

    return Vector(types.unliteral(scalar), lanes.literal_value)(scalar, lanes), codegen


@intrinsic
def fma(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, in one instruction where the CPU has one."""
    vector = _common(a, b, c)

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        operands = _as_vectors(context, builder, signature.args, args, signature.return_type)
        return call_lanewise(builder, "fmuladd", operands)

    return vector and (vector(a, b, c), codegen)


@intrinsic
def sqrt(typing: Any, vector: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return call_lanewise(builder, "sqrt", list(args))

    return vector(vector), codegen


@intrinsic
def where(typing: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    vector = _common(chosen, otherwise)

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sides = _as_vectors(context, builder, signature.args[1:], args[1:], signature.return_type)
        return builder.select(args[0], *sides)

    return vector and (vector(mask, chosen, otherwise), codegen)


@intrinsic
def bits(typing: Any, mask: Any) -> Any:
    """A boolean vector of up to 64 lanes as an integer, lane 0 in the lowest bit."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(args[0], ir.IntType(mask.lanes)), ir.IntType(64))

    return types.int64(mask), codegen


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    """The sum of a float vector's lanes, always in the same order."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value, lanes = args[0], vector.lanes
        while lanes > 1:
            half = 1 << (lanes - 1).bit_length() - 1
            zero = ir.Constant(value.type, None)
            upper = [min(lane, lanes) for lane in range(half, 2 * half)]
            low, high = (shuffle(builder, value, zero, p) for p in (list(range(half)), upper))
            value, lanes = builder.fadd(low, high, flags=("nsz",)), half
        return builder.extract_element(value, _I32(0))

    return vector.dtype(vector), codegen


@intrinsic
def convert(typing: Any, vector: Any, dtype: Any) -> Any:
    """Each lane's value as another dtype, such as `np.float64`. Integers count as signed."""
    source, target = vector.dtype, dtype.dtype

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        wider = target.bitwidth > source.bitwidth
        cast = {
            (True, True): builder.fpext if wider else builder.fptrunc,
            (True, False): builder.fptosi,
            (False, True): builder.sitofp,
            (False, False): builder.sext if wider else builder.trunc,
        }[isinstance(source, types.Float), isinstance(target, types.Float)]
        return cast(args[0], context.get_value_type(signature.return_type))

    return Vector(target, vector.lanes)(vector, dtype), codegen


@intrinsic
def reinterpret(typing: Any, vector: Any, dtype: Any) -> Any:
    """The same bits as another dtype."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(signature.return_type))

    lanes = vector.lanes * vector.dtype.bitwidth // dtype.dtype.bitwidth
    return Vector(dtype.dtype, lanes)(vector, dtype), codegen


def _define(functions: list[Any], emit: Callable[..., Any], compares: bool = False) -> None:
    def result(left: Any, right: Any) -> Vector | None:
        vector = _common(left, right)
        return Vector(types.boolean, vector.lanes) if vector and compares else vector

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        like = next(kind for kind in signature.args if isinstance(kind, Vector))
        operands = _as_vectors(context, builder, signature.args, args, like)
        return emit(builder, isinstance(like.dtype, types.Float), *operands)

    for function in functions:
        type_callable(function)(lambda context: result)
        for kinds in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
            lower_builtin(function, *kinds)(lower)


def _arithmetic(name: str, for_floats: str, for_integers: str) -> None:
    def emit(builder: Any, floating: bool, left: Any, right: Any) -> Any:
        return getattr(builder, for_floats if floating else for_integers)(left, right)

    _define([getattr(operator, name), getattr(operator, "i" + name.rstrip("_"))], emit)


def _comparison(function: Any, symbol: str) -> None:
    def emit(builder: Any, floating: bool, left: Any, right: Any) -> Any:
        as_python = builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered
        return (as_python if floating else builder.icmp_signed)(symbol, left, right)

    _define([function], emit, compares=True)


_arithmetic("add", "fadd", "add")
_arithmetic("sub", "fsub", "sub")
_arithmetic("mul", "fmul", "mul")
_arithmetic("truediv", "fdiv", "sdiv")
_arithmetic("and_", "", "and_")
_arithmetic("or_", "", "or_")
_arithmetic("xor", "", "xor")
_arithmetic("lshift", "", "shl")
_arithmetic("rshift", "", "lshr")
_comparison(operator.lt, "<")
_comparison(operator.le, "<=")
_comparison(operator.gt, ">")
_comparison(operator.ge, ">=")
_comparison(operator.eq, "==")
_comparison(operator.ne, "!=")


@intrinsic
def lane(typing: Any, vector: Any, index: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.extract_element(*args)

    return vector.dtype(vector, index), codegen
