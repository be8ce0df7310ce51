"""Backbones, text, networks, training, decoding and metrics, free of the pipeline."""
