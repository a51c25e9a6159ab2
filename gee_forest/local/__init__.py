"""The local engine: features from rasters on disk."""
