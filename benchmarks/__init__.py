"""Timings of the product beside plain implementations of the same work."""
