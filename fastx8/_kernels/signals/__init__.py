"""Kernels that build the ranking's signals, learn their weights and select the lists."""
