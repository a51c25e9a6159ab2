"""The Earth Engine engine, and the only place that imports ee."""
