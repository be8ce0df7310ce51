"""Readers of datasets and of users' files."""
