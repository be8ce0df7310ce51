"""The fetch stage: downloads, or the demo's drawings."""
