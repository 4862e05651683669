"""A counting sort of rows by host."""

import numpy as np

from fastx8._kernels.runtime import kernel


@kernel()
def sort_by_host(
    codes: np.ndarray, times: np.ndarray, order: np.ndarray, bounds: np.ndarray, latest: np.ndarray
) -> None:
    """List host h's rows in `order[bounds[h]:bounds[h + 1]]`, without those that have a blank.

    `bounds` starts as zeros, two more than the hosts. `latest` starts at -inf, and ends as NaN for
    a host whose rows are not in time order.
    """
    for row in range(len(codes)):
        if codes[row] >= 0 and times[row] == times[row]:
            bounds[codes[row] + 2] += 1
    for host in range(2, len(bounds)):
        bounds[host] += bounds[host - 1]
    for row in range(len(codes)):
        host, time = codes[row], times[row]
        if host >= 0 and time == time:
            order[bounds[host + 1]] = row
            bounds[host + 1] += 1
            latest[host] = time if time >= latest[host] else np.nan
