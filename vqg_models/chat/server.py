"""A model on an OpenAI-compatible server."""

import asyncio
import os
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from dataclasses import replace
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from PIL import Image

from vqg_models.chat.attempts import ATTEMPTS, Written, again, understood
from vqg_models.chat.cache import ReplyCache
from vqg_models.chat.chat import BadReply, Chat, Prompt, T
from vqg_models.chat.connection import Connection, Failure, Stalled
from vqg_models.chat.protocol import LONGEST_SIDE, Completion, as_jpeg, request_for
from vqg_models.errors import VqgError
from vqg_models.runtime import Runtime
from vqg_models.streams import cores
from vqg_models.vision.pictures import PictureError

AHEAD = 4  # Prompts taken for each request in flight, so that one slow reply does not leave the server idle.
ROOM_TO_THINK = 4096


class ServedChat(Chat):
    def __init__(self, name: str, runtime: Runtime) -> None:
        super().__init__(name)
        self.connection = Connection(runtime.servers[name], name, self.used)
        self.cache = ReplyCache(runtime.replies, name)
        self.is_proven = False  # Whether the server has answered, and seems to see.
        self.room_to_think = 0
        self.places = count()
        self.decoders = asyncio.Semaphore(min(cores(), 4))
        self.being_asked = WeakValueDictionary[Path, asyncio.Lock]()

    def replies(self, prompts: Iterable[Prompt[T]]) -> Iterator[T | BadReply]:
        """Give it the whole stream: it takes only as many prompts as keep the server busy.

        The first goes alone, so that a fault that all would meet costs one picture.
        """
        loop, pending = _event_loop(os.getpid()), deque[Future[T | BadReply]]()
        try:
            for prompt in prompts:
                pending.append(asyncio.run_coroutine_threadsafe(self._reply(prompt, next(self.places)), loop))
                ahead = AHEAD * self.connection.pace.most if self.is_proven else 1
                while pending and (len(pending) >= ahead or pending[0].done()):
                    yield pending[0].result()
                    pending.popleft()
            while pending:
                yield pending[0].result()
                pending.popleft()
        finally:
            for future in reversed(pending):  # This closes its connection, which tells the server to stop.
                future.cancel()

    async def _reply(self, prompt: Prompt[T], place: int) -> T | BadReply:
        try:
            async with self.decoders:
                jpeg = await asyncio.to_thread(lambda: as_jpeg(prompt.photograph.picture()))
        except PictureError as error:
            return BadReply(str(error))
        path = self.cache.path(prompt, jpeg)
        async with self.being_asked.setdefault(path, asyncio.Lock()):  # A copy of the picture waits for this reply.
            reply = understood(prompt, Written(self.cache.read(path)))
            if not isinstance(reply, BadReply):
                self.used["cached_replies"] += 1
                return reply
            try:
                return await self._asked(prompt, jpeg, place, path)
            except Failure as failure:
                if isinstance(failure, Stalled) and not self.is_proven:  # Testing it would be as long a wait again.
                    raise self._failed(failure) from None
                await self._blame_server(prompt, place)
                return BadReply(f"the server {failure}")

    async def _asked(self, prompt: Prompt[T], jpeg: bytes, place: int, path: Path) -> T | BadReply:
        if not self.is_proven:
            await self.connection.check_name()
        for _ in range(ATTEMPTS):
            roomy = replace(prompt, max_tokens=prompt.max_tokens + self.room_to_think)
            completion = await self._complete(roomy, jpeg, place)
            if not self.is_proven:
                await self._check_sight(prompt, completion, place)
                self.is_proven = True
            reply = understood(roomy, completion.written)
            if not isinstance(reply, BadReply):
                self.cache.write(path, completion.written.text)
                return reply
            if completion.has_thought:
                self.room_to_think = ROOM_TO_THINK
            prompt = again(prompt, completion.written)
        return BadReply(f"{reply}, in the last of {ATTEMPTS} attempts")

    async def _complete(self, prompt: Prompt[Any], jpeg: bytes | None, place: int) -> Completion:
        return await self.connection.complete(request_for(self.name, prompt, jpeg), place)

    async def _blame_server(self, prompt: Prompt[Any], place: int) -> None:
        """After a failure: raises if a plain picture fails too, since then every picture would."""
        try:
            await self._complete(prompt, _plain_picture("grey"), place)
        except Failure as failure:
            if not self.is_proven and await self._answers_words_alone(prompt, place):
                raise self._cannot_see(f"{failure}, though it answers words alone") from None
            raise self._failed(failure) from None

    async def _answers_words_alone(self, prompt: Prompt[Any], place: int) -> bool:
        try:
            await self._complete(replace(prompt, max_tokens=min(prompt.max_tokens, 16)), None, place)
        except Failure:
            return False
        return True

    async def _check_sight(self, prompt: Prompt[Any], first: Completion, place: int) -> None:
        """Some servers drop a picture in silence. If words could account for all the tokens, the model is tested."""
        if not 0 < first.prompt_tokens < len(prompt.text) / 3 + 80:
            return
        text = "What colour is this picture? Answer with one word."
        test = replace(prompt, text=text, max_tokens=ROOM_TO_THINK if first.has_thought else 64, temperature=0)
        red, blue = [await self._complete(test, _plain_picture(colour), place) for colour in ("red", "blue")]
        counts_tokens = red.prompt_tokens != first.prompt_tokens
        if counts_tokens and red.written == blue.written and red.written.text and not red.written.is_cut_off:
            raise self._cannot_see("gave the same colour for a red picture as for a blue one")

    def _failed(self, failure: Failure) -> VqgError:
        advice = "Check the address, the key and the server's log. A rerun keeps the replies so far."
        return self.connection.fault(f"{failure}. {advice}")

    def _cannot_see(self, evidence: str) -> VqgError:
        advice = "Name a vision-language model. llama.cpp also needs its --mmproj file."
        return self.connection.fault(f"{evidence}. So '{self.name}' cannot see pictures there. {advice}")


def _plain_picture(colour: str) -> bytes:
    return as_jpeg(Image.new("RGB", (LONGEST_SIDE, LONGEST_SIDE * 3 // 4), colour))


@cache
def _event_loop(process: int) -> asyncio.AbstractEventLoop:
    """On a thread of its own: requests go on while the caller works, and the caller may have a loop, as Jupyter has."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name=f"vqg-chat-{process}", daemon=True).start()
    return loop
