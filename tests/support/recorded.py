"""A real server's replies, kept in a file and served again."""

import contextlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

KEPT_HEADERS = re.compile(r"content-type|x-litellm-(attempted|model|version).*", re.IGNORECASE)
SERVER_HOME = re.compile(r"(/[\w.-]+)*/server-home-\w+")
# A refused key, so that the request is not tried again.
UNKNOWN = {"status": 401, "headers": {}, "body": {"error": "this request was never recorded"}}


class Recording:
    """The last reply to each request, whatever the order of the keys in its JSON.

    With the `source` URL of a real server, requests go on to it, and `save` keeps its replies.
    """

    def __init__(self, path, source=None):
        self._path, self._source = path, source
        lines = [] if source else path.read_text("utf-8").splitlines()
        self._exchanges = {_key(e["route"], e["request"]): e for e in map(json.loads, lines)}
        self.unknown = []
        """The requests for which there was no reply."""

    def answer(self, method, route, headers, content):
        request = json.loads(content) if content else None
        key = _key(route, request)
        if self._source:
            url = self._source + route
            response = httpx.request(
                method, url, headers=headers, content=content, trust_env=False, timeout=600
            )
            self._exchanges[key] = {"route": route, "request": request} | _kept(response)
        if key not in self._exchanges:
            self.unknown.append(key)
        return self._exchanges.get(key, UNKNOWN)

    def save(self):
        lines = (json.dumps(self._exchanges[key]) + "\n" for key in sorted(self._exchanges))
        self._path.write_text("".join(lines), "utf-8")


@contextlib.contextmanager
def serving_recording(recording):
    """Give the URL at which it answers."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            content = self.rfile.read(int(self.headers.get("content-length", 0)))
            reply = recording.answer(self.command, self.path, self.headers.items(), content)
            body = (reply["text"] if "text" in reply else json.dumps(reply["body"])).encode()
            self.send_response_only(reply["status"])
            for name, value in (reply["headers"] | {"content-length": len(body)}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_POST

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def _key(route, request):
    return f"{route} {json.dumps(request, sort_keys=True)}"


def _kept(response):
    text = SERVER_HOME.sub("/home/server", response.text)
    headers = {name: v for name, v in response.headers.items() if KEPT_HEADERS.fullmatch(name)}
    kept = {"status": response.status_code, "headers": headers}
    try:
        return kept | {"body": json.loads(text)}
    except ValueError:
        return kept | {"text": text}
