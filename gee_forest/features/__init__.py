"""What a feature is, apart from the engine that computes it."""
