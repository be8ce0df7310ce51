"""Selectors, which choose among candidates."""
