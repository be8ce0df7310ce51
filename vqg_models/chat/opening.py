"""From a model's name to a chat with it."""

from vqg_models.chat.chat import Chat
from vqg_models.runtime import Runtime


def open_chat(base: str, runtime: Runtime) -> Chat:
    """On the server that the user named for this model, or else in this process."""
    if base in runtime.servers:
        from vqg_models.chat.server import ServedChat

        return ServedChat(base, runtime)
    from vqg_models.chat.local import LocalChat

    return LocalChat(base, runtime)
