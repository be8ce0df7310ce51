"""A loopback web server that serves files by range, and plays faults."""

import hashlib
import json
import select
import socket
import threading
import time
import zipfile
from collections import Counter
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import BaseRequestHandler, ThreadingTCPServer

from vqg.tasks.fetch import datasets


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, body=b"", status=200, length=None, **headers):
        self.send_response(status)
        for name, value in ({"Content-Length": len(body) if length is None else length} | headers).items():
            if value != "":
                self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def file(self):
        path = self.server.root / self.path.lstrip("/")
        if not path.is_file():
            return self.reply(status=404)
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        self.server.ranges.append(start)
        self.reply(path.read_bytes()[start:], 206 if start else 200)

    def do_HEAD(self):
        self.file()

    def do_GET(self):
        server = self.server
        with server.lock:
            server.asked[self.path] += 1
            server.times.append(time.monotonic())
        with suppress(OSError):
            (server.everything or server.faults.get(self.path) or Handler.file)(self)


@contextmanager
def serving(root):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.root, server.lock, server.faults, server.everything = root, threading.Lock(), {}, None
        server.asked, server.ranges, server.times = Counter(), [], []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class SocksHandler(BaseRequestHandler):
    """SOCKS 5, which leads to the test's own server whatever address is asked for."""

    def handle(self):
        self.server.connections += 1
        self.request.recv(256)
        self.request.sendall(b"\5\0")
        self.request.recv(512)
        self.request.sendall(b"\5\0\0\1" + bytes(6))
        with socket.create_connection(self.server.target) as target, suppress(OSError):
            other = {self.request: target, target: self.request}
            while True:
                (ready, *_), _, _ = select.select(list(other), [], [])
                data = ready.recv(65536)
                if not data:
                    return
                other[ready].sendall(data)


@contextmanager
def socks_proxy(server):
    with ThreadingTCPServer(("127.0.0.1", 0), SocksHandler) as proxy:
        proxy.daemon_threads, proxy.target, proxy.connections = True, server.server_address, 0
        proxy.url = f"socks5://127.0.0.1:{proxy.server_address[1]}"
        threading.Thread(target=proxy.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()


def write_mirror(release, root):
    """Lay a release out as the real hosts do. Returns the archives' checksums."""
    for source in ("flickr", "bing", "coco/train2014", "coco/val2014"):
        root.mkdir(exist_ok=True)
        if (release / source).exists():
            (root / source.removeprefix("coco/")).symlink_to(release / source)
    archives = {datasets.VQG: "vqg/*", datasets.CAPTIONS[0]: "coco/annotations/*"}
    archives |= {path: f"coco/{part}/*" for part, (path, *_) in datasets.PICTURES.items()}
    archives |= dict.fromkeys(datasets.VQA[1], "vqa/OpenEnded*") | dict.fromkeys(datasets.VQA[2], "vqa/v2_*")
    for name, pattern in archives.items():
        (root / name).parent.mkdir(exist_ok=True)
        with zipfile.ZipFile(root / name, "w") as archive:
            for path in sorted(release.glob(pattern)):
                archive.write(path, f"{path.parent.name}/{path.name}")
    return {name.rpartition("/")[2]: hashlib.md5((root / name).read_bytes()).hexdigest() for name in archives}


def mirror_settings(server, checksums):
    mirrors = [f"fetch.{name}_mirror={server.url}" for name in ("vqg", "vqa", "coco", "web")]
    return [*mirrors, f"fetch.checksums={json.dumps(checksums)}", "data.scenes=null"]
