"""Records kept in groups, field by field, so that a kernel works on a whole group at once.

`group(records, first)` looks like one record whose fields are vectors. `only(view, mask)` is the
`if` of such code: writing through it changes just the lanes of the mask. `member(records, n)` is
one record with plain numbers, for steps too rare to be worth vectors.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_getattr_generic, lower_setattr_generic
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, intrinsic, models, register_model

from fastx8._kernels.runtime.lowering import Vector, address, broadcast, load_vector, store_vector

# A field of a group fills a cache line. This is the same on every CPU.
GROUP = 8

_MASK = Vector(types.boolean, GROUP)


def group_dtype(fields: str) -> np.dtype:
    """The dtype of one group of records, all of whose fields are float64."""
    return np.dtype([(name, "f8", (GROUP,)) for name in fields.split()])


def n_groups(n_records: int) -> int:
    return -(-n_records // GROUP)


def ungrouped(field: np.ndarray, n_records: int) -> np.ndarray:
    """A copy of one field of (rows, groups), as (rows, n_records)."""
    return field.reshape(len(field), field.shape[1] * GROUP)[:, :n_records].copy()


def grouped(values: np.ndarray) -> np.ndarray:
    """Undo `ungrouped`. The records that fill up the last group are zero."""
    *rows, n_records = values.shape
    padding = [(0, 0)] * len(rows) + [(0, -n_records % GROUP)]
    return np.pad(values, padding).reshape(*rows, n_groups(n_records), GROUP)


class _View(types.Type):
    """A pointer to the first field, and the lanes that may be written."""

    def __init__(self, record: Any, is_group: bool) -> None:
        self.record, self.is_group = record, is_group
        self.field = Vector(types.float64, GROUP) if is_group else types.float64
        super().__init__(f"{'group' if is_group else 'member'}{record._code}")


@register_model(_View)
class _ViewModel(models.PrimitiveModel):
    def __init__(self, manager: Any, view: _View) -> None:
        parts = [ir.DoubleType().as_pointer(), manager.lookup(_MASK).get_value_type()]
        super().__init__(manager, view, ir.LiteralStructType(parts))


def _view_of(records: Any, position: Any, is_group: bool) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        n = context.cast(builder, args[1], position, types.intp)
        index, lane = builder.udiv(n, n.type(GROUP)), builder.urem(n, n.type(GROUP))
        start = address(context, builder, (records, types.intp), (args[0], index), 1)
        first = builder.bitcast(start, ir.DoubleType().as_pointer())
        pointer = first if is_group else builder.gep(first, [lane])
        every_lane = broadcast(builder, cgutils.true_bit, GROUP)
        return cgutils.make_anonymous_struct(builder, [pointer, every_lane])

    return _View(records.dtype, is_group)(records, position), codegen


@intrinsic
def group(typing: Any, records: Any, first: Any) -> Any:
    """The records from `first`, a multiple of GROUP, in an array of a `group_dtype`."""
    return _view_of(records, first, is_group=True)


@intrinsic
def member(typing: Any, records: Any, position: Any) -> Any:
    """The one record at `position`."""
    return _view_of(records, position, is_group=False)


@intrinsic
def only(typing: Any, view: Any, mask: Any) -> Any:
    """The same group, with writes narrowed to the lanes of `mask`. Reads still give all lanes."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        narrowed = builder.and_(builder.extract_value(args[0], 1), args[1])
        return builder.insert_value(args[0], narrowed, 1)

    return (view(view, mask), codegen) if view.is_group and mask == _MASK else None


@infer_getattr
class _Fields(AttributeTemplate):
    key = _View

    def generic_resolve(self, view: _View, name: str) -> Any:
        return view.field if name in view.record.fields else None


def _field_pointer(builder: Any, view: _View, value: Any, name: str) -> Any:
    offset = cgutils.intp_t(view.record.offset(name) // np.float64().itemsize)
    return builder.gep(builder.extract_value(value, 0), [offset])


@lower_getattr_generic(_View)
def _read(context: Any, builder: Any, view: _View, value: Any, name: str) -> Any:
    pointer = _field_pointer(builder, view, value, name)
    return load_vector(builder, pointer, GROUP) if view.is_group else builder.load(pointer)


@lower_setattr_generic(_View)
def _write(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    view, kind = signature.args
    pointer = _field_pointer(builder, view, args[0], name)
    new = context.cast(builder, args[1], kind, view.field)
    if view.is_group:
        mask, old = builder.extract_value(args[0], 1), load_vector(builder, pointer, GROUP)
        store_vector(builder, pointer, builder.select(mask, new, old))
    else:
        builder.store(new, pointer)
