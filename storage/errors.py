"""The error that storage raises."""


class StorageError(Exception):
    """A workspace cannot be used as asked. The message names the cause and the next step."""
