"""Kernels for Gaussian anomaly detection."""
