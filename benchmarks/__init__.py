"""Timings of the product beside plain implementations of the same work."""

from vqg.flows.process import tune_process

tune_process()  # As the command line does, before PyTorch is imported. The baselines get the same.
