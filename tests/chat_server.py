"""A loopback server that speaks OpenAI's protocol, plays faults, and records what it was asked.

with serving(lambda asked: "What is this?", slots=2) as server:
    server.script += [error(503, Retry_After=1), said("What is", ending="length")]
    chat = open_chat(server.model, Runtime(servers={server.model: server.url}))
    ...
    assert server.requests[0].picture.size == (768, 576)
"""

import base64
import io
import json
import os
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest import mock

from PIL import Image

MODEL = "seer"
PICTURE_TOKENS = 1000
QUESTIONS = """What breed is the dog?
Where was this picture taken?
Who owns the red bicycle?
Why is the street so empty?
How old is that building?"""


@dataclass
class Asked:
    path: str
    headers: dict
    body: dict

    def _parts(self, kind):
        return [part[kind] for message in self.body["messages"] for part in message["content"] if part["type"] == kind]

    @property
    def text(self):
        return "\n".join(self._parts("text"))

    @property
    def file(self):
        """The picture's bytes, or None."""
        return next((base64.b64decode(part["url"].partition(",")[2]) for part in self._parts("image_url")), None)

    @property
    def picture(self):
        return Image.open(io.BytesIO(self.file))


@dataclass
class Response:
    body: dict | bytes
    status: int = 200
    headers: dict = field(default_factory=dict)


def said(text, ending="stop", usage=None, **message):
    choice = {"index": 0, "message": {"role": "assistant", "content": text, **message}, "finish_reason": ending}
    return Response({"choices": [choice], "usage": usage})


def error(status, message="It went wrong.", **headers):
    return Response({"error": {"message": message}}, status, headers)


def hang_up(handler):
    """A fault: the connection closes with no answer."""


def dribble(handler):
    """A fault: spaces without end, until the client leaves."""
    handler.send_response(200)
    handler.end_headers()
    try:
        while not handler.server.closing.wait(0.02):
            handler.wfile.write(b" ")
    finally:
        handler.server.abandoned.release()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def send(self, response):
        body = response.body if isinstance(response.body, bytes) else json.dumps(response.body).encode()
        self.send_response(response.status)
        for name, value in ({"Content-Length": len(body)} | response.headers).items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        self.server.listings.append(self.path)
        listing = Response({"data": [{"id": name} for name in self.server.models]})
        self.send(self.refusal("/v1/models") or listing)

    def do_POST(self):
        with suppress(OSError, json.JSONDecodeError):  # The client has left.
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            asked = Asked(self.path, dict(self.headers), body)
            self.server.requests.append(asked)
            response = self.refusal("/v1/chat/completions") or self.server.respond(asked)
            if callable(response):
                response(self)
            else:
                self.send(response)

    def refusal(self, route):
        if not self.path.endswith(route):
            return Response(b"404 page not found", 404)
        if self.server.key and self.headers["Authorization"] != f"Bearer {self.server.key}":
            return error(401, f"Incorrect API key provided: {self.headers['Authorization']}")
        return None


class ChatServer(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, answer, slots, delay, queues, models, key):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url, self.model = f"http://127.0.0.1:{self.server_port}", models[0]
        self.answer, self.delay, self.queues, self.models, self.key = answer, delay, queues, list(models), key
        self.slots, self.lock = threading.Semaphore(slots), threading.Lock()
        self.closing, self.abandoned = threading.Event(), threading.Semaphore(0)
        self.script = []  # Answers for the next requests, one each, before `answer` is used again.
        self.requests, self.listings = [], []
        self.turned_away = 0
        self.spans = []  # When each answered request took its slot and left it.

    def respond(self, asked):
        if not {asked.body["model"], f"{asked.body['model']}:latest"} & set(self.models):
            return error(404, f"model '{asked.body['model']}' not found")
        if not self.slots.acquire(blocking=self.queues):
            with self.lock:
                self.turned_away += 1
            return error(503, "server busy, please try again. maximum pending requests exceeded")
        try:
            started = time.monotonic()
            with self.lock:
                scripted = self.script[:1]
                del self.script[:1]
            self.closing.wait(self.delay)
            response = scripted[0] if scripted else self.answer(asked)
            self.spans.append((started, time.monotonic()))
        finally:
            self.slots.release()
        if isinstance(response, str):
            tokens = len(asked.text.split()) + (PICTURE_TOKENS if asked.file else 0)
            return said(response, usage={"prompt_tokens": tokens, "completion_tokens": len(response.split())})
        return response


@contextmanager
def serving(answer=lambda asked: QUESTIONS, *, slots=8, delay=0, queues=True, models=(MODEL,), key=None):
    """`answer` gives the reply's text, a Response or a fault. Unless it `queues`, a full server answers 503.

    Meanwhile this process and those that it starts have an empty reply cache, since its keys hold no address.
    """
    with (
        ChatServer(answer, slots, delay, queues, models, key) as server,
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as replies,
        mock.patch.dict(os.environ, VQG_REPLY_CACHE=replies),
    ):
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()
