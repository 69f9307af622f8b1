"""A hub on loopback, with a second server that stores its large files, and faults to order."""

import hashlib
import threading
from collections import defaultdict, namedtuple
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

REPOSITORY = "owner/tiny"
SHORT_NAME = "tiny"

Request = namedtuple("Request", "server method name revision headers")


class Reply:
    def __init__(self, code, headers=None, body=b""):
        self.code, self.body = code, body
        self.headers = {"Content-Length": len(body), **(headers or {})}


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        reply = self.server.hub.answer(self.server.role, self.command, self.path, self.headers)
        self.send_response(reply.code)
        for name, value in reply.headers.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(reply.body)

    do_GET = do_HEAD = answer

    def log_message(self, *_):
        pass


class MockHub:
    """Serves REPOSITORY. faults[method, file name] lists functions that each alter one Reply."""

    def __init__(self, files):
        self.commits, self.branches, self.requests = {}, {}, []
        self.faults = defaultdict(list)
        self.is_mirror = False  # a mirror's 404 gives neither a reason nor a commit
        self.publish(files)
        self.servers = []
        self.url, self.store_url = self.start("hub"), self.start("store")

    def start(self, role):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.hub, server.role = self, role
        server.handle_error = lambda *_: None  # clients hang up on purpose
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        self.servers.append(server)
        return f"http://127.0.0.1:{server.server_port}"

    def close(self):
        for server in self.servers:
            server.shutdown()
            server.server_close()

    def publish(self, files, branch="main"):
        commit = hashlib.sha1(b"%d" % len(self.commits)).hexdigest()
        self.commits[commit], self.branches[branch] = dict(files), commit
        return commit

    def downloads(self, name):
        """The headers of each request that was answered with the file's bytes."""
        role = "store" if is_large(name) else "hub"
        return [r.headers for r in self.requests if r[:3] == (role, "GET", name)]

    def answer(self, role, method, path, headers):
        repository, rest = path[1:].split("/resolve/", 1)
        revision, name = map(unquote, rest.split("/", 1))
        self.requests.append(Request(role, method, name, revision, headers))
        if repository == SHORT_NAME:
            return Reply(307, {"Location": f"/{REPOSITORY}/resolve/{rest}"})
        if repository != REPOSITORY:
            return Reply(401, {"X-Error-Code": "RepoNotFound"})
        reply = self.file_reply(role, revision, name, headers)
        if self.is_mirror and reply.code == 404:
            return Reply(404)
        faults = self.faults[method, name]
        if faults and (method == "HEAD" or reply.code != 302):
            faults.pop(0)(reply)
        return reply

    def file_reply(self, role, revision, name, request_headers):
        commit = self.branches.get(revision, revision)
        if commit not in self.commits:
            return Reply(404, {"X-Error-Code": "RevisionNotFound"})
        headers, body = {"X-Repo-Commit": commit}, self.commits[commit].get(name)
        if body is None:
            return Reply(404, {**headers, "X-Error-Code": "EntryNotFound"})
        if role == "hub" and is_large(name):
            headers["Location"] = f"{self.store_url}/{REPOSITORY}/resolve/{commit}/{name}"
            headers["X-Linked-Etag"] = f'"{hashlib.sha256(body).hexdigest()}"'
            return Reply(302, {**headers, "X-Linked-Size": len(body)})
        git_hash = hashlib.sha1(b"blob %d\0" % len(body) + body).hexdigest()
        headers["ETag"] = f'W/"{git_hash}"'
        if "Range" not in request_headers:
            return Reply(200, headers, body)
        start = int(request_headers["Range"].removeprefix("bytes=").rstrip("-"))
        headers["Content-Range"] = f"bytes {start}-{len(body) - 1}/{len(body)}"
        return Reply(206, headers, body[start:])


def is_large(name):
    return name.endswith((".safetensors", ".bin", ".h5"))


def as_cached(folder, cache):
    """Copies files as huggingface_hub keeps large ones: behind two links, in a shared store."""
    entry = cache / "models--owner--tiny"
    snapshot = entry / "snapshots" / ("0" * 40)
    for path in folder.iterdir():
        name = hashlib.sha256(path.read_bytes()).hexdigest()
        for parent in snapshot, entry / "blobs", cache / "blobs" / name[:2]:
            parent.mkdir(parents=True, exist_ok=True)
        (cache / "blobs" / name[:2] / name).write_bytes(path.read_bytes())
        (entry / "blobs" / name).symlink_to(f"../../blobs/{name[:2]}/{name}")
        (snapshot / path.name).symlink_to(f"../../blobs/{name}")
    return snapshot
