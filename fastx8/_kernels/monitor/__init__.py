"""The monitor's kernels: each host goes through its rows in time order."""
