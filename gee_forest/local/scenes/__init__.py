"""Satellite scenes on disk: which there are, and what their numbers mean."""
