import fastx8 as fx
from tests.monitor.real_servers import judge, read_servers, share_explained
from tests.support import real_data


def test_default_settings_on_ten_labelled_servers():
    servers = read_servers(real_data())
    results = [
        fx.Monitor().fit(s.history, times=s.history_times).watch(s.live, times=s.live_times)
        for s in servers
    ]
    quality, precision = judge(servers, [seen.severity for seen in results])
    assert (len(servers), quality.n_incidents) == (10, 127)
    assert quality.f1 >= 0.58
    assert quality.false_per_day <= 0.5
    assert quality.normal_in_alert <= 0.005
    assert precision >= 0.44
    assert share_explained(servers, results) >= 0.8
