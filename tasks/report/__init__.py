"""The report stage, and the parts of its page."""
