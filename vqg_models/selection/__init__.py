"""Judges and selectors, which choose among candidates."""
