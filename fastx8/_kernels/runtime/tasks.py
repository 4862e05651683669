"""A shared task counter: `prange` splits its range evenly, which idles threads on uneven tasks."""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.imputils import RefType, iternext_impl
from numba.extending import intrinsic, lower_builtin, models, register_model


class _Tasks(types.SimpleIteratorType):
    def __init__(self) -> None:
        super().__init__("tasks", types.int64)


@register_model(_Tasks)
class _TasksModel(models.StructModel):
    def __init__(self, manager: Any, tasks: _Tasks) -> None:
        members = [("counter", types.CPointer(types.int64)), ("end", types.int64)]
        super().__init__(manager, tasks, members)


def new_queue() -> np.ndarray:
    """A counter for `claim`, good for one kernel call."""
    return np.zeros(1, np.int64)


@intrinsic
def claim(typing: Any, queue: Any, n_tasks: Any) -> Any:
    """Iterate over those of the tasks 0 to n_tasks - 1 that this thread reaches first.

    The kernel runs `for _ in prange(n_tasks): work(queue, ...)`, and the helper `work` sets up its
    scratch space and runs `for task in claim(queue, n_tasks)`. Where that set-up is dear, a
    `prange` as long as `thread_count()` pays for it once a thread.
    """

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        tasks = cgutils.create_struct_proxy(signature.return_type)(context, builder)
        tasks.counter = context.make_array(queue)(context, builder, args[0]).data
        tasks.end = args[1]
        return tasks._getvalue()

    return _Tasks()(queue, types.int64), codegen


@lower_builtin("iternext", _Tasks)
@iternext_impl(RefType.UNTRACKED)
def _next_task(context: Any, builder: Any, signature: Any, args: Any, result: Any) -> None:
    tasks = cgutils.create_struct_proxy(signature.args[0])(context, builder, value=args[0])
    task = builder.atomic_rmw("add", tasks.counter, tasks.end.type(1), "monotonic")
    result.set_valid(builder.icmp_signed("<", task, tasks.end))
    result.yield_(task)
