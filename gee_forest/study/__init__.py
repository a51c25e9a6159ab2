"""A study: its settings, its steps, and which of them are stale."""
