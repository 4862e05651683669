"""What the monitor remembers. Times are in seconds, and all zeros is a host with no rows yet."""

import numpy as np

from fastx8._kernels.runtime.groups import group_dtype

MINUTE, HOUR, DAY = 60.0, 3600.0, 86400.0

# The daily cycle has up to 288 slots, of at least 5 minutes. The weekly one is found in the
# hourly means of the last three weeks.
N_SLOTS, N_WEEKS = 288, 3
N_HOURS = N_WEEKS * 7 * 24
# Alerts are counted at this many thresholds.
N_LEVELS = 128
N_REASONS = 3

ANOMALY, STUCK, LOST, SILENT = range(4)


def _record(floats: str, integers: str = "", *others: tuple) -> np.dtype:
    fields = [(name, "f8") for name in floats.split()] + [(name, "i8") for name in integers.split()]
    return np.dtype([*fields, *others])


INCIDENT = _record(
    # `end` is the last time in alert, and `fault_value` what a stuck metric is stuck at.
    "start end peak_time peak fault_value",
    "host is_open is_reported kind fault_metric n_faults",
    ("metrics", "i8", (N_REASONS,)),  # those most to blame at the peak, or -1
    ("observed", "f8", (N_REASONS,)),
    ("expected", "f8", (N_REASONS,)),
)

HOST = _record(
    # Its clock: see clock.py.
    "first last usual_gap longest_gap jump clock_shift wall_shift changed_at last_wall "
    # The time before the last row, if that ended a silence, and how far its clock has leapt ahead
    # of the other hosts'.
    "leapt_from lead "
    # The length of a slot, and what to add to a time so that rows fall in the middle of one.
    "slot_seconds phase "
    # The latest time's score, and the threshold with what it is learned from: see alerts.py.
    "score threshold block_peak last_block_peak block_rows alerted_at "
    "counted_days counted_blocks counted_rows",
    "n_rows n_slots slot hour block n_blocks age_days is_watched is_faulty is_reported_silent",
    ("alert_counts", "f4", (N_LEVELS,)),
    ("block_counts", "f4", (N_LEVELS,)),
    ("incident", INCIDENT),
)

# A host's metrics are kept in groups, and each group goes through a row as one vector.
METRICS = group_dtype(
    # The forecast for the current slot, and the latest row against it: see scoring.py.
    "center slope inverse_sd mean_limit square_limit value expected surprise smooth "
    # Sums over the rows of the current slot and hour.
    "slot_n slot_sum slot_clipped slot_squares hour_n hour_sum "
    # Readings: see readings.py.
    "reading seen_at changed_at is_counter n_values "
    "longest_gap longest_run change_share "
    # The baseline: see baseline.py.
    "n_slots former_until level variance mean total_variance cycle "
    "former_level former_variance former_scale "
    # An excursion from the baseline: its length, and sums of forecasts e and values x.
    "away_seconds away_n away_e away_x away_ee away_ex away_xx "
    # The weekly cycle at the last, this and the next hour: see weekly.py.
    "origin week_before week_now week_next week_agreement week_size"
)
