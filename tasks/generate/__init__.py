"""The generate stage: each system's questions."""
