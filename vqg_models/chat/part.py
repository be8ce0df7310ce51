"""What the parts that use a chat model have in common."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Self

from vqg_models.chat.chat import Chat
from vqg_models.chat.local_files import settled
from vqg_models.chat.opening import open_chat
from vqg_models.errors import VqgError
from vqg_models.parts import Part, setting
from vqg_models.runtime import Runtime


@dataclass(frozen=True)
class ChatPart(Part):
    base: str = setting(
        "", "The vision-language model: its name on a server or on Hugging Face, or its folder's absolute path."
    )
    served: bool = False  # Whether it is on a server. The address is for the user to give, and is never recorded.

    def placed(self, *, served: bool) -> Self:
        """A folder is recorded by its absolute path."""
        if not self.base.strip():
            raise VqgError("The chat model's name is empty. Give the name that its server or Hugging Face has for it.")
        return replace(self, base=self.base if served else settled(self.base), served=served)

    def open(self, runtime: Runtime) -> Chat:
        """Parts that name one model share it, and so its memory or its server's slots."""
        if self.served and self.base not in runtime.servers:
            raise VqgError(
                f"The model {self.base} is on a server, and none is named. Give its address with --server URL, "
                f"in a run with servers.{self.base}=URL, or in MLflow's serving with $VQG_SERVER."
            )
        name = f"{'served' if self.served else 'local'} chat {self.base}"
        if name not in runtime.lent:
            runtime.lent[name] = open_chat(self.base, runtime if self.served else replace(runtime, servers={}))
        return runtime.lent[name]


def used_in(runtime: Runtime) -> Counter[str]:
    """The requests and tokens so far of all the chat models that its parts have opened."""
    return sum((one.used for one in runtime.lent.values() if isinstance(one, Chat)), Counter())
