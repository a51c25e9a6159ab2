"""Point clouds and surface models to canopy height."""
