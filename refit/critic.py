"""Fits the critic from labels.jsonl."""
