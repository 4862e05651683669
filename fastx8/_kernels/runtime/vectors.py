"""Explicit SIMD vectors for kernels.

A vector has a dtype and a lane count; one wider than a register spans several. Operators work lane
by lane, and a scalar operand takes the vector's dtype. Comparisons give boolean vectors. Loads and
stores address contiguous arrays by flat position in memory, need no alignment, and are checked
under NUMBA_BOUNDSCHECK like any other index.
"""

import math
import operator
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, type_callable

from fastx8._kernels.runtime.lowering import (
    Vector,
    address,
    as_vectors,
    broadcast,
    call_lanewise,
    call_llvm,
    each_piece,
    join,
    load_vector,
    piece_sizes,
    pieces,
    shuffle,
    store_vector,
    type_suffix,
)
from fastx8._kernels.runtime.targets import FEATURES

REGISTER_BYTES = 64 if "+avx512f" in FEATURES else 32 if "+avx" in FEATURES else 16
REGISTER_COUNT = 32 if "+avx512f" in FEATURES or "+neon" in FEATURES else 16
LANES32 = REGISTER_BYTES // 4
LANES64 = REGISTER_BYTES // 8

_I32 = ir.IntType(32)
_SCALAR = types.Number, types.Boolean
_literal_intrinsic = intrinsic(prefer_literal=True)


def _common(*operands: Any) -> Vector | None:
    """The one vector type among operands that are otherwise scalars."""
    vectors = {kind for kind in operands if not isinstance(kind, _SCALAR)}
    vector = vectors.pop() if len(vectors) == 1 else None
    return vector if isinstance(vector, Vector) else None


def _vector_of(array: Any, lanes: Any) -> Vector | None:
    if array.layout in "CF" and isinstance(lanes, types.IntegerLiteral):
        return Vector(array.dtype, lanes.literal_value)
    return None


@_literal_intrinsic
def load(typing: Any, array: Any, index: Any, lanes: Any) -> Any:
    """`lanes` elements from flat position `index`. `lanes` is a compile-time constant."""
    vector = _vector_of(array, lanes)

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        count = lanes.literal_value
        return load_vector(builder, address(context, builder, signature.args, args, count), count)

    return vector and (vector(array, index, lanes), codegen)


@intrinsic
def store(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write a vector of the array's dtype at flat position `index`."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> None:
        store_vector(
            builder, address(context, builder, signature.args, args, vector.lanes), args[2]
        )

    fits = array.mutable and vector == _vector_of(array, types.literal(vector.lanes))
    return (types.void(array, index, vector), codegen) if fits else None


def _first_lanes(
    context: Any, builder: Any, signature: Any, args: Any, lanes: int
) -> Iterator[tuple[Any, Any]]:
    """Each piece's pointer and mask, for the arguments (array, index, count)."""
    span = context.cast(builder, args[2], signature.args[2], types.intp)
    for comparison, bound in ((">", span.type(lanes)), ("<", span.type(0))):
        span = builder.select(builder.icmp_signed(comparison, span, bound), bound, span)
    pointer, start = address(context, builder, signature.args, args, span), 0
    for size in piece_sizes(lanes):
        positions = ir.Constant(ir.VectorType(_I32, size), list(range(start, start + size)))
        limit = broadcast(builder, builder.trunc(span, _I32), size)
        kind = ir.VectorType(pointer.type.pointee, size).as_pointer()
        piece = builder.bitcast(builder.gep(pointer, [_I32(start)]), kind)
        yield piece, builder.icmp_signed("<", positions, limit)
        start += size


@_literal_intrinsic
def load_first(typing: Any, array: Any, index: Any, count: Any, lanes: Any) -> Any:
    """As `load`, but only the first `count` lanes touch memory; the rest are zero."""
    vector = _vector_of(array, lanes)

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        loaded = []
        for source, mask in _first_lanes(context, builder, signature, args, lanes.literal_value):
            zero = ir.Constant(source.type.pointee, None)
            name = f"llvm.masked.load.{type_suffix(zero.type)}.p0"
            loaded.append(call_llvm(builder, name, zero.type, [source, _I32(1), mask, zero]))
        return join(builder, loaded)

    return vector and (vector(array, index, count, lanes), codegen)


@intrinsic
def store_first(typing: Any, array: Any, index: Any, count: Any, vector: Any) -> Any:
    """As `store`, but only of the first `count` lanes."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> None:
        places = _first_lanes(context, builder, signature, args, vector.lanes)
        for piece, (target, mask) in zip(pieces(builder, args[3]), places, strict=True):
            name = f"llvm.masked.store.{type_suffix(piece.type)}.p0"
            call_llvm(builder, name, ir.VoidType(), [piece, target, _I32(1), mask])

    fits = array.mutable and vector == _vector_of(array, types.literal(vector.lanes))
    return (types.void(array, index, count, vector), codegen) if fits else None


@_literal_intrinsic
def load_strided(typing: Any, array: Any, index: Any, step: Any, count: Any, lanes: Any) -> Any:
    """Up to `count` floats, and at least one, that lie `step` apart. Other lanes are NaN."""
    vector = _vector_of(array, lanes)

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        (values, index, step, count), size = args[:4], lanes.literal_value
        result = ir.Constant(context.get_value_type(vector), None)
        for n in range(size):
            is_there = builder.icmp_signed("<", count.type(n), count)
            place = builder.add(index, builder.mul(step, step.type(n)))
            place = builder.select(is_there, place, index)
            value = builder.load(address(context, builder, signature.args, (values, place), 1))
            result = builder.insert_element(result, value, _I32(n))
        numbers = ir.Constant(ir.VectorType(count.type, size), list(range(size)))
        are_there = builder.icmp_signed("<", numbers, broadcast(builder, count, size))
        return builder.select(are_there, result, result.type([math.nan] * size))

    return vector and (vector(array, types.intp, types.intp, types.intp, lanes), codegen)


def _fetch(builder: Any, pointer: Any, n_bytes: Any) -> None:
    line = builder.gep(builder.bitcast(pointer, cgutils.voidptr_t), [n_bytes])
    call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), [line, _I32(0), _I32(3), _I32(1)])


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start fetching the cache line of a flat position, which may lie outside the array."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> None:
        _fetch(builder, address(context, builder, signature.args, args, None), _I32(0))

    return types.void(array, index), codegen


@intrinsic
def prefetch_span(typing: Any, array: Any, index: Any, count: Any) -> Any:
    """`prefetch` for all the cache lines of `count` elements."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> None:
        start, number = address(context, builder, signature.args, args, None), args[2].type
        end = builder.mul(args[2], number(context.get_abi_sizeof(start.type.pointee)))
        with cgutils.for_range_slice(builder, number(0), end, number(64)) as (offset, _):
            _fetch(builder, start, offset)

    return types.void(array, index, types.intp), codegen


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
        operands = as_vectors(context, builder, signature.args, args, signature.return_type)
        return call_lanewise(builder, "fmuladd", operands)

    return vector and (vector(a, b, c), codegen)


@_literal_intrinsic
def products(typing: Any, a: Any, b: Any, lanes: Any) -> Any:
    """A vector of `lanes`, a power of two, whose `total` is the two vectors' dot product."""
    if a != b or not isinstance(lanes, types.IntegerLiteral):
        return None
    size = lanes.literal_value

    def runs(builder: Any, vector: Any) -> Iterator[Any]:
        for piece in pieces(builder, vector):
            for start in range(0, piece.type.count, size):
                picks = [min(start + n, piece.type.count) for n in range(size)]
                yield shuffle(builder, piece, piece.type(None), picks)

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        last, *others = reversed(list(zip(*(runs(builder, x) for x in args[:2]), strict=True)))
        sums = builder.fmul(*last)
        for pair in others:
            sums = call_lanewise(builder, "fmuladd", [*pair, sums])
        return sums

    return Vector(a.dtype, size)(a, b, lanes), codegen


@intrinsic
def less_product(typing: Any, c: Any, a: Any, b: Any) -> Any:
    """c - a * b, in one instruction where the CPU has one."""
    vector = _common(c, a, b)

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        c, a, b = as_vectors(context, builder, signature.args, args, signature.return_type)
        return call_lanewise(builder, "fmuladd", [each_piece(builder, builder.fneg, a), b, c])

    return vector and (vector(c, a, b), codegen)


def _lanewise(name: str) -> Any:
    def typer(typing: Any, vector: Any) -> Any:
        def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return call_lanewise(builder, name, list(args))

        return vector(vector), codegen

    return intrinsic(typer)


sqrt, floor, absolute = map(_lanewise, ("sqrt", "floor", "fabs"))


@intrinsic
def where(typing: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    """`chosen if mask else otherwise`, with no branch. Numbers on both sides give float64."""
    is_vector = isinstance(mask, Vector)
    of_numbers = Vector(types.float64, mask.lanes) if is_vector else types.float64
    result = _common(chosen, otherwise) or of_numbers

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return each_piece(builder, builder.select, *args) if is_vector else builder.select(*args)

    return result(mask, result, result), codegen


@intrinsic
def bits(typing: Any, mask: Any) -> Any:
    """A boolean vector of up to 64 lanes as an integer, lane 0 in the lowest bit."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result, start = ir.IntType(64)(0), 0
        for piece in pieces(builder, args[0]):
            part = builder.zext(builder.bitcast(piece, ir.IntType(piece.type.count)), result.type)
            result = builder.or_(result, builder.shl(part, result.type(start)))
            start += piece.type.count
        return result

    return types.int64(mask), codegen


@intrinsic
def trailing_zeros(typing: Any, word: Any) -> Any:
    """The position of the lowest set bit of a result of `bits`."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(0))

    return types.int64(types.int64), codegen


def _reduction(operation: str) -> Any:
    def typer(typing: Any, vector: Any) -> Any:
        def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            combine = getattr(builder, operation)
            value, *smaller = pieces(builder, args[0])
            while value.type.count > 1:
                half = value.type.count // 2
                halves = (list(range(start, start + half)) for start in (0, half))
                value = combine(*(shuffle(builder, value, value, picks) for picks in halves))
                if smaller and smaller[0].type.count == half:
                    value = combine(value, smaller.pop(0))
            return builder.extract_element(value, _I32(0))

        return vector.dtype(vector), codegen

    return intrinsic(typer)


# The sum and the product of a float vector's lanes, always in the same order.
total, product = map(_reduction, ("fadd", "fmul"))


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
        element = context.get_value_type(target)
        return each_piece(builder, lambda p: cast(p, ir.VectorType(element, p.type.count)), args[0])

    return Vector(target, vector.lanes)(vector, dtype), codegen


@intrinsic
def reinterpret(typing: Any, vector: Any, dtype: Any) -> Any:
    """The same bits as another dtype."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def recast(piece: Any) -> Any:
            count = piece.type.count * lanes // vector.lanes
            return builder.bitcast(piece, ir.VectorType(context.get_value_type(dtype.dtype), count))

        return each_piece(builder, recast, args[0])

    lanes = vector.lanes * vector.dtype.bitwidth // dtype.dtype.bitwidth
    return Vector(dtype.dtype, lanes)(vector, dtype), codegen


def _define(functions: list[Any], emit: Callable[..., Any], compares: bool = False) -> None:
    def result(left: Any, right: Any) -> Vector | None:
        vector = _common(left, right)
        return Vector(types.boolean, vector.lanes) if vector and compares else vector

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        like = next(kind for kind in signature.args if isinstance(kind, Vector))
        operands = as_vectors(context, builder, signature.args, args, like)
        floating = isinstance(like.dtype, types.Float)
        return each_piece(builder, partial(emit, builder, floating), *operands)

    for function in functions:
        type_callable(function)(lambda context: result)
        for kinds in [*((Vector, kind) for kind in (Vector, *_SCALAR)), (types.Number, Vector)]:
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


@type_callable(operator.invert)
def _type_invert(context: Any) -> Any:
    return lambda mask: mask if isinstance(mask, Vector) else None


@lower_builtin(operator.invert, Vector)
def _invert(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return each_piece(builder, builder.not_, args[0])


@intrinsic
def lane(typing: Any, vector: Any, index: Any) -> Any:
    """One lane of a numeric vector."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        slot = cgutils.alloca_once_value(builder, args[0])
        first = builder.bitcast(slot, context.get_value_type(vector.dtype).as_pointer())
        return builder.load(builder.gep(first, [args[1]]))

    return vector.dtype(vector, index), codegen
