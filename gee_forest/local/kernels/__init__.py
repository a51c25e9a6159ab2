"""Compiled array routines. Each runs on one thread, without the GIL."""
