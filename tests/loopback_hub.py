"""A Hugging Face hub on loopback, and runs of edgeinfer that use it through the real client."""

import hashlib
import json
import os
import re
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.revisions = {}  # by repository and revision: the commit and its files
        self.requests = []
        self.agents = []
        self.cuts = []  # each is called halfway through a download of weights
        self.lists_files = True

    def push(self, repository, files, branch="main"):
        """`files` maps paths to bytes, or to a value for JSON. Gives the commit."""
        files = {
            path: content if isinstance(content, bytes) else json.dumps(content).encode()
            for path, content in files.items()
        }
        commit = hashlib.sha1(b"".join([repository.encode(), *files.values()])).hexdigest()
        self.revisions[repository, branch] = self.revisions[repository, commit] = commit, files
        return commit


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.requests.append(self.path)
        self.server.agents.append(self.headers["User-Agent"])
        commit, content = self.look_up(urlsplit(self.path).path)
        self.send_response(200 if content else 404)
        self.send_header("Content-Length", str(len(content)))
        self.send_header("ETag", hashlib.sha256(content).hexdigest())
        self.send_header("X-Repo-Commit", commit)
        self.end_headers()
        return content

    def do_GET(self):
        content = self.do_HEAD()
        if self.path.endswith(".safetensors") and self.server.cuts:
            self.wfile.write(content[: len(content) // 2])
            self.server.cuts.pop()()
        else:
            self.wfile.write(content)

    def look_up(self, path):
        listing = re.fullmatch("/api/models/([^/]+/[^/]+)/revision/([^/]+)", path)
        match = listing or re.fullmatch("/([^/]+/[^/]+)/resolve/([^/]+)/(.+)", path)
        key = match and (match[1], unquote(match[2]))
        if key not in self.server.revisions or (listing and not self.server.lists_files):
            return "", b""
        commit, files = self.server.revisions[key]
        if not listing:
            return commit, files.get(unquote(match[3]), b"")
        siblings = [{"rfilename": file} for file in files]
        return commit, json.dumps({"id": match[1], "sha": commit, "siblings": siblings}).encode()

    def log_message(self, *_):
        pass


@contextmanager
def running_hub():
    with Hub() as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.shutdown()


def start(home, address, *arguments, python=sys.executable):
    """A new process each time, since the hub client reads its settings on import."""
    settings = {
        "EDGEINFER_CACHE": str(home / "cache"),
        "HF_HOME": str(home / "hub"),
        "HF_ENDPOINT": "http://{}:{}".format(*address),
        "NO_PROXY": "127.0.0.1",
        "no_proxy": "127.0.0.1",
    }
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    command = [python, *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, env=inherited | settings, text=True, **pipes)


def run(home, address, *arguments, python=sys.executable):
    """Gives the lines of its output, and its standard error."""
    process = start(home, address, *arguments, python=python)
    out, err = process.communicate()
    assert process.returncode == 0, err
    return out.splitlines(), err
