"""Judges, which weigh candidates by their picture."""
