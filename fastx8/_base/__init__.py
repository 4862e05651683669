"""What every package shares: the estimator protocol, checks, the model file and progress."""
