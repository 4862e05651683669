"""Kernels that turn columns of ratings into sorted rows."""
