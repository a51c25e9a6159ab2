"""Single estimators, and how each is frozen."""
