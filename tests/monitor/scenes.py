"""Small generated hosts for the monitor's tests."""

import numpy as np
import pandas as pd

import fastx8 as fx

START = pd.Timestamp("2025-01-06")  # a Monday
QUIET = 0.02  # alerts a day, so that a test sees only the incident that it made


def at(days):
    return START + pd.Timedelta(days=days)


def host(days, step=300, name="web", size=1.0, seed=0, weekend=1.0, start=START):
    """`load` and `cpu` follow the day, and `memory` does not."""
    rng, n = np.random.default_rng(seed), round(days * 86400 / step)
    times = start + pd.to_timedelta(np.arange(n) * step, unit="s")
    cycle = 0.6 - 0.4 * np.cos(2 * np.pi * np.asarray(times.hour + times.minute / 60) / 24)
    cycle = cycle * np.where(times.day_of_week >= 5, weekend, 1)
    metrics = {
        "load": size * (1000 * cycle + rng.normal(0, 15, n)),
        "cpu": size * (10 + 50 * cycle + rng.normal(0, 2, n)),
        "memory": size * rng.normal(4000, 20, n),
    }
    return pd.DataFrame({"time": times, "host": name, **metrics})


def fleet(*frames):
    return pd.concat(frames).sort_values("time", kind="stable", ignore_index=True)


def during(frame, day, hours):
    return (frame.time >= at(day)) & (frame.time < at(day + hours / 24))


def split(frame, day):
    return frame[frame.time < at(day)], frame[frame.time >= at(day)]


def watched(frame, day, **settings):
    history, live = split(frame, day)
    return fx.Monitor(**{"alerts_per_day": QUIET} | settings).fit(history).watch(live)


def spans(seen):
    """Each incident's start and end, in days to the nearest tenth."""
    return [
        tuple(time and round((time - START) / pd.Timedelta(days=1), 1) for time in (i.start, i.end))
        for i in seen.incidents
    ]
