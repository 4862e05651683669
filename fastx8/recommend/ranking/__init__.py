"""The ranking: a weighted sum of signals, how its weights are learned, and its best items."""
