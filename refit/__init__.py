"""Fits the small weights that ship with vqg, from the model-written texts and model labels in this folder."""
