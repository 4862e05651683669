import dask.dataframe as dd
import pytest

import fastx8 as fx
from tests.monitor.scenes import at, during, fleet, host, split


@pytest.mark.parametrize("is_long", [False, True])
def test_a_cluster_finds_the_same_incidents(client, is_long):
    hosts = [host(8, 900, f"h{n}", seed=n) for n in range(5)]
    hosts[0].loc[during(hosts[0], 6.5, 1), "load"] = 0
    hosts[1] = hosts[1][hosts[1].time < at(7.5)]
    hosts[2] = hosts[2][hosts[2].time >= at(4.9)]
    history, live = split(fleet(*hosts), 5)
    if is_long:
        history, live = (x.melt(["time", "host"], var_name="metric") for x in (history, live))
    local = fx.Monitor().fit(history)
    spread = fx.distributed.fit_monitor(fx.Monitor(), dd.from_pandas(history, npartitions=4))
    assert sorted(spread.hosts_) == local.hosts_
    incidents = fx.distributed.watch(spread, dd.from_pandas(live, npartitions=3))
    assert list(map(str, incidents)) == list(map(str, local.watch(live).incidents))
    assert {"anomaly", "silent"} <= {incident.reasons[0].kind for incident in incidents}
    assert list(map(str, spread.watch().incidents)) == list(map(str, local.watch().incidents))
