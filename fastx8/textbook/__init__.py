"""The course's own functions."""
