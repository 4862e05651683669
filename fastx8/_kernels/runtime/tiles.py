"""Tiles: tuples of vectors that stay in registers, for work shaped like a matrix product."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from fastx8._kernels.runtime.lowering import (
    address,
    broadcast,
    call_lanewise,
    load_vector,
    shuffle,
    store_vector,
)

_literal_intrinsic = intrinsic(prefer_literal=True)


def _row_pointers(context: Any, builder: Any, kinds: Any, args: Any, rows: int, span: int) -> Any:
    """Pointers to `rows` flat positions, given the arguments (array, index, stride)."""
    index, stride = (context.cast(builder, args[i], kinds[i], types.intp) for i in (1, 2))
    for row in range(rows):
        position = builder.add(index, builder.mul(stride, stride.type(row)))
        yield address(context, builder, (kinds[0], types.intp), (args[0], position), span)


@_literal_intrinsic
def repeat(typing: Any, vector: Any, rows: Any) -> Any:
    """A tile of `rows` copies of a vector. `rows` is a compile-time constant."""
    if not isinstance(rows, types.IntegerLiteral):
        return None

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.make_tuple(builder, signature.return_type, [args[0]] * rows.literal_value)

    return types.UniTuple(vector, rows.literal_value)(vector, rows), codegen


@intrinsic
def add_outer(typing: Any, tile: Any, array: Any, index: Any, stride: Any, vector: Any) -> Any:
    """The tile with `array.flat[index + row * stride] * vector` added to each row."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointers = _row_pointers(context, builder, signature.args[1:], args[1:], tile.count, 1)
        rows = [
            call_lanewise(
                builder,
                "fmuladd",
                [broadcast(builder, builder.load(pointer), vector.lanes), args[4], row],
            )
            for pointer, row in zip(pointers, cgutils.unpack_tuple(builder, args[0]), strict=True)
        ]
        return context.make_tuple(builder, tile, rows)

    fits = tile.dtype == vector and array.dtype == vector.dtype
    return (tile(tile, array, index, stride, vector), codegen) if fits else None


@intrinsic
def load_tile(typing: Any, array: Any, index: Any, stride: Any, like: Any) -> Any:
    """A tile shaped as `like`, its rows read at `index + row * stride`."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointers = _row_pointers(
            context, builder, signature.args, args, like.count, like.dtype.lanes
        )
        rows = [load_vector(builder, pointer, like.dtype.lanes) for pointer in pointers]
        return context.make_tuple(builder, like, rows)

    return (like(array, index, stride, like), codegen) if array.dtype == like.dtype.dtype else None


@intrinsic
def store_tile(typing: Any, array: Any, index: Any, stride: Any, tile: Any) -> Any:
    """Write a tile's rows at `index + row * stride`."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointers = _row_pointers(
            context, builder, signature.args, args, tile.count, tile.dtype.lanes
        )
        for pointer, row in zip(pointers, cgutils.unpack_tuple(builder, args[3]), strict=True):
            store_vector(builder, pointer, row)

    fits = array.mutable and array.dtype == tile.dtype.dtype
    return (types.void(array, index, stride, tile), codegen) if fits else None


@intrinsic
def row_totals(typing: Any, tile: Any) -> Any:
    """Each row's sum in a square tile of floats: far fewer shuffles than a `total` a row."""
    side = tile.count

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        rows = cgutils.unpack_tuple(builder, args[0])
        for step in _steps(side):
            pairs = zip(rows[::2], rows[1::2], strict=True)
            rows = [builder.fadd(*_exchange(builder, a, b, step)) for a, b in pairs]
        return rows[0]

    return (tile.dtype(tile), codegen) if side == tile.dtype.lanes else None


def _steps(side: int) -> list[int]:
    return [1 << level for level in range(side.bit_length() - 1)]


def _exchange(builder: Any, first: Any, second: Any, step: int) -> tuple[Any, Any]:
    """Swap every second run of `step` lanes of one vector with the runs before them in another."""
    side = first.type.count
    low = [side + lane - step if lane & step else lane for lane in range(side)]
    high = [side + lane if lane & step else lane + step for lane in range(side)]
    return shuffle(builder, first, second, low), shuffle(builder, first, second, high)


@intrinsic
def transpose(typing: Any, tile: Any) -> Any:
    """Swap the rows and lanes of a square tile whose side is a power of two."""
    side = tile.count

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        rows = cgutils.unpack_tuple(builder, args[0])
        for step in _steps(side):
            for row in range(side):
                if not row & step:
                    rows[row], rows[row + step] = _exchange(
                        builder, rows[row], rows[row + step], step
                    )
        return context.make_tuple(builder, tile, rows)

    return (tile(tile), codegen) if side == tile.dtype.lanes else None
