"""Kernels that fit and serve factor models."""
