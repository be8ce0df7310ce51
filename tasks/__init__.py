"""The pipeline's stages, each with its settings."""
