"""The papers' word-level networks, with their training and search."""
