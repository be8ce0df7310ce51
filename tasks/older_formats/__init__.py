"""Reads what formats 1 and 2 stored in a workspace as today's. Nothing is rewritten, and nothing else knows of them."""
