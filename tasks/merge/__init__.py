"""The merge stage, and how it reaches a run's data."""
