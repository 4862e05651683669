"""Choosing the kind of detector from labelled rows."""


def select_detector(X, X_val, y_val):
    raise NotImplementedError
