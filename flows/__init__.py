"""The run configuration, the presets and the Prefect flows."""
