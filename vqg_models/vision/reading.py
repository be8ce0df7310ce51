"""Names the way in which files become pixels, for the keys of whatever is computed from them."""

READING_VERSION = 2  # Raise it whenever some file would give other pixels.
