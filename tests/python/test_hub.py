"""The hub client, through the command and against a mock hub."""

import hashlib
import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.common import BUILD, FIXTURES, sard, sard_error
from support.mock_hub import REPOSITORY, SHORT_NAME, MockHub, as_cached

SAVED = FIXTURES / "weight_formats"
FILES = {path.name: path.read_bytes() for path in (SAVED / "safetensors").iterdir()}
WEIGHTS = "model.safetensors"
BLOB = hashlib.sha256(FILES[WEIGHTS]).hexdigest()
TOKEN = "hf_sesame"


@pytest.fixture
def hub(tmp_path, monkeypatch):
    hub = MockHub({**FILES, "pytorch_model.bin": b"unwanted", "README.md": b"unwanted"})
    for name in list(os.environ):
        if name.startswith(("HF_", "HUGGING", "TRANSFORMERS_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HF_ENDPOINT", hub.url + "/")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "home é"))
    hub.entry = tmp_path / "home é" / "hub" / "models--owner--tiny"
    yield hub
    hub.close()


@pytest.fixture(scope="module")
def expected():
    return classify(model=SAVED / "safetensors")


def classify(*flags, model=REPOSITORY, **env):
    return sard("classify", model, "good film", "--json", *flags, env=env).stdout


def refusal(*flags, model=REPOSITORY, **env):
    return sard_error("classify", model, "good film", *flags, env=env)


def answer_with(code, **headers):
    def fault(reply):
        reply.code, reply.body = code, b""
        reply.headers = {"Content-Length": 0, **headers}

    return fault


def with_header(name, value):
    return lambda reply: reply.headers.update({name: value})


def with_body(change):
    return lambda reply: setattr(reply, "body", change(reply.body))


def relabelled(label):
    config = {**json.loads(FILES["config.json"]), "id2label": dict.fromkeys("012", label)}
    return {**FILES, "config.json": json.dumps(config).encode()}


def huggingface_hub(*names, **env):
    """The contents' hashes of files as the reference client finds them."""
    script = (
        "import sys, hashlib, huggingface_hub as h\n"
        "for name in sys.argv[2:]:\n"
        "    data = open(h.hf_hub_download(sys.argv[1], name), 'rb').read()\n"
        "    print(hashlib.sha256(data).hexdigest())"
    )
    command = [sys.executable, "-c", script, REPOSITORY, *names]
    return subprocess.check_output(command, env={**os.environ, **env}, text=True).split()


@pytest.mark.parametrize("is_mirror", [False, True])
def test_fetches_what_it_needs_once(hub, expected, is_mirror):
    hub.is_mirror = is_mirror
    assert classify() == expected
    assert {r.name for r in hub.requests if r.method == "GET"} == set(FILES)
    assert {r.revision for r in hub.requests[1:]} == {hub.branches["main"]}
    hub.requests.clear()
    assert classify() == expected
    assert hub.requests == []


def test_tokenizing_fetches_no_weights(hub):
    sard("tokenize", REPOSITORY, "good")
    assert hub.downloads("vocab.txt") and not hub.downloads(WEIGHTS)


def test_short_names_resolve(hub, expected):
    assert classify(model=SHORT_NAME) == expected


def test_shards_are_fetched(hub, expected):
    shards = {path.name: path.read_bytes() for path in (SAVED / "pytorch-shards").iterdir()}
    hub.publish({**{k: v for k, v in FILES.items() if k != WEIGHTS}, **shards})
    assert classify() == expected


def test_shards_may_be_links_within_a_cache_but_not_out_of_a_folder(expected, tmp_path):
    folder = shutil.copytree(SAVED / "safetensors-shards", tmp_path / "model")
    for name in FILES.keys() - {WEIGHTS}:
        (folder / name).write_bytes(FILES[name])
    assert classify(model=as_cached(folder, tmp_path / "cache")) == expected
    shard = next(folder.glob("*.safetensors"))
    shard.symlink_to(shard.rename(folder / "renamed"))
    assert classify(model=folder) == expected
    (folder / "renamed").symlink_to((folder / "renamed").rename(tmp_path / "model-outside"))
    assert f"{shard} links outside the model's folder" in refusal(model=folder)


def test_a_link_brings_no_other_file_into_an_export(expected, tmp_path):
    store, folder = tmp_path / "store", tmp_path / "model"
    store.mkdir()
    folder.mkdir()
    for name, contents in FILES.items():
        (store / name).write_bytes(contents)
        (folder / name).symlink_to(store / name)
    assert classify(model=folder) == expected
    (tmp_path / "secret").write_text('{"password": "swordfish"}')
    (folder / "tokenizer_config.json").unlink(missing_ok=True)
    (folder / "tokenizer_config.json").symlink_to(tmp_path / "secret")
    assert "links outside the model's folder" in sard_error("export", folder, tmp_path / "a.onnx")


@pytest.mark.parametrize("name", ["../escaped", "/escaped", "a/../../escaped"])
def test_names_in_fetched_files_stay_inside_the_cache_entry(hub, tmp_path, name):
    rest = {key: value for key, value in FILES.items() if key != WEIGHTS}
    index = {f"{WEIGHTS}.index.json": json.dumps({"weight_map": {"w": name}}).encode()}
    modules = {"modules.json": json.dumps([{"path": name}]).encode()}
    for files in index, modules:
        hub.publish(rest | files)
        assert "not a path inside" in refusal("--revision", "main")
    assert not any("escaped" in request.name for request in hub.requests)
    assert not any(tmp_path.rglob("escaped*"))


def test_huggingface_hub_reads_our_cache(hub):
    classify()
    assert huggingface_hub(WEIGHTS, HF_HUB_OFFLINE="1") == [BLOB]


def test_a_cache_that_huggingface_hub_filled_in_part(hub, expected):
    huggingface_hub("config.json", WEIGHTS)
    assert "HF_HUB_OFFLINE" in refusal(HF_HUB_OFFLINE="1")
    hub.publish({**FILES, "vocab.txt": b"of a later commit"})
    hub.requests.clear()
    assert classify() == expected
    assert {r.name for r in hub.requests if r.method == "GET"} == {"vocab.txt"}


def test_an_unanswered_optional_file_is_not_taken_as_missing(hub, expected):
    classify()
    (hub.entry / ".no_exist" / hub.branches["main"] / "tokenizer_config.json").unlink()
    hub.faults["HEAD", "tokenizer_config.json"] = [answer_with(503)] * 9
    message = refusal()
    assert "tokenizer_config.json" in message and "HF_HUB_OFFLINE=1" in message
    assert classify(HF_HUB_OFFLINE="1") == expected


def test_a_cached_listing_spares_requests(hub, expected):
    huggingface_hub(*FILES)
    listing = {"format_version": 1, "files": dict.fromkeys([*FILES], {"size": 1})}
    path = hub.entry / "trees" / f"{hub.branches['main']}.json"
    path.parent.mkdir()
    path.write_text(json.dumps(listing))
    hub.requests.clear()
    assert classify() == expected
    assert hub.requests == []
    listing["files"]["tokenizer_config.json"] = {"size": 1}
    path.write_text(json.dumps(listing))
    assert "tokenizer_config.json" in refusal(HF_HUB_OFFLINE="1")


def test_a_mirror_without_the_commit_leaves_no_false_memory(hub):
    hub.is_mirror = True
    assert "f" * 40 in refusal("--revision", "f" * 40)
    assert not (hub.entry / ".no_exist").exists()


def test_revisions(hub, expected):
    first = hub.branches["main"]
    classify()
    hub.publish(relabelled("later"))
    hub.publish(relabelled("proposed"), branch="refs/pr/1")
    assert classify() == expected
    assert "later" in classify("--revision", "main")
    assert "later" in classify()
    assert "proposed" in classify("--revision", "refs/pr/1")
    assert "proposed" in classify("--revision", "refs/pr/1", TRANSFORMERS_OFFLINE="yes")
    assert classify("--revision", first) == expected
    assert len(hub.downloads(WEIGHTS)) == 1
    assert "no revision v9" in refusal("--revision", "v9")


def test_offline_asks_nothing(hub):
    assert "HF_HUB_OFFLINE" in refusal(HF_HUB_OFFLINE="true")
    assert hub.requests == []


@pytest.mark.parametrize(
    ("variable", "inner"),
    [("HF_HUB_CACHE", ""), ("HUGGINGFACE_HUB_CACHE", ""), ("XDG_CACHE_HOME", "huggingface/hub")],
)
def test_cache_variables(hub, tmp_path, variable, inner):
    classify(HF_HOME="", HOME=str(tmp_path), **{variable: "~/elsewhere"})
    assert (tmp_path / "elsewhere" / inner / hub.entry.name / "blobs" / BLOB).exists()


@pytest.mark.parametrize("in_file", [False, True])
def test_the_token_goes_to_the_hub_alone(hub, tmp_path, in_file):
    (tmp_path / "token").write_text(TOKEN + "\n")
    classify(**{"HF_TOKEN_PATH": str(tmp_path / "token")} if in_file else {"HF_TOKEN": TOKEN})
    sent = {(r.server, r.headers["Authorization"]) for r in hub.requests}
    assert sent == {("hub", f"Bearer {TOKEN}"), ("store", None)}


def test_the_token_follows_no_redirect_to_another_server(hub, tmp_path, expected):
    """From the hub to the store and back, with the hub's address as the store's user name."""
    store = hub.store_url.replace("//", "//" + hub.url.removeprefix("http://") + "@")
    path = f"/{REPOSITORY}/resolve/{hub.branches['main']}/vocab.txt"
    for method in "HEAD", "GET":
        hops = [store, hub.url, hub.store_url]
        hub.faults[method, "vocab.txt"] = [answer_with(307, Location=url + path) for url in hops]
    process = sard("classify", REPOSITORY, "good film", "--json", env={"HF_TOKEN": TOKEN})
    assert process.stdout == expected and TOKEN not in process.stderr
    hops = [(r.server, TOKEN in str(r.headers)) for r in hub.requests if r.name == "vocab.txt"]
    assert hops == [("hub", True), ("store", False)] * 4
    stored = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert not any(TOKEN.encode() in contents for contents in stored)


def test_a_failure_shows_no_secret_of_an_address(hub):
    signed = f"{hub.store_url}/{REPOSITORY}/resolve/main/config.json?token={TOKEN}"
    hub.faults["HEAD", "config.json"] = [answer_with(307, Location=signed)] * 5
    hub.faults["HEAD", f"config.json?token={TOKEN}"] = [answer_with(503)] * 5
    message = refusal(HF_ENDPOINT=hub.url.replace("//", f"//user:{TOKEN}@"), HF_TOKEN=TOKEN)
    assert "HTTP 503" in message and TOKEN not in message


def test_refusals_name_the_cause_and_never_the_token(hub):
    assert "HF_TOKEN" in refusal(model="owner/absent")
    assert "no such file" in refusal(model="owner/absent")
    assert not hub.entry.parent.exists()
    gated = answer_with(403, **{"X-Error-Code": "GatedRepo", "X-Error-Message": TOKEN})
    hub.faults["HEAD", WEIGHTS] = [gated]
    message = refusal(HF_TOKEN=TOKEN)
    assert "gated" in message and TOKEN not in message
    assert TOKEN not in sard_error(
        "classify", REPOSITORY, "a", env={"HF_TOKEN": TOKEN + "\nA: b"}, status=2
    )


def test_passing_faults_are_retried(hub, expected):
    hub.faults["HEAD", "config.json"] = [answer_with(500)]
    hub.faults["GET", WEIGHTS] = [answer_with(429, **{"Retry-After": 1})]
    start = time.monotonic()
    assert classify() == expected
    assert time.monotonic() - start >= 1


def test_silence_times_out(hub, expected):
    released = threading.Event()
    hub.faults["HEAD", WEIGHTS] = [lambda _: released.wait(60)]
    assert classify(HF_HUB_ETAG_TIMEOUT="1") == expected
    released.set()
    assert sum(r[1:3] == ("HEAD", WEIGHTS) for r in hub.requests) == 2


def test_a_broken_transfer_resumes(hub, expected):
    hub.faults["GET", WEIGHTS] = [with_body(lambda body: body[:500])] * 7
    assert classify() == expected
    ranges = [headers["Range"] for headers in hub.downloads(WEIGHTS)]
    assert ranges == [None] + [f"bytes={500 * n}-" for n in range(1, 8)]


def test_a_server_may_ignore_the_range(hub, expected):
    def send_all(reply):
        reply.code, reply.body, reply.headers = 200, FILES[WEIGHTS], {}

    hub.faults["GET", WEIGHTS] = [with_body(lambda body: body[:500]), send_all]
    assert classify() == expected
    assert len(hub.downloads(WEIGHTS)) == 2


@pytest.mark.parametrize(
    ("left", "ranges"),
    [
        (FILES[WEIGHTS][:100], ["bytes=100-"]),
        (FILES[WEIGHTS], []),
        (b"x" * 100, ["bytes=100-", None]),
        (FILES[WEIGHTS] * 2, [None]),
    ],
    ids=["part", "whole", "wrong", "too long"],
)
def test_what_an_earlier_run_left_is_used_if_right(hub, expected, left, ranges):
    (hub.entry / "blobs").mkdir(parents=True)
    (hub.entry / "blobs" / f"{BLOB}.incomplete").write_bytes(left)
    assert classify() == expected
    assert [headers["Range"] for headers in hub.downloads(WEIGHTS)] == ranges


@pytest.mark.parametrize("name", [WEIGHTS, "vocab.txt"])
def test_wrong_bytes_are_never_kept(hub, expected, name):
    hub.faults["GET", name] = [with_body(lambda body: body[::-1])] * 2
    message = refusal()
    assert name in message and "hash" in message
    assert not any(hub.entry.glob(f"snapshots/*/{name}"))
    assert classify() == expected


@pytest.mark.parametrize(
    ("name", "header", "value", "words"),
    [
        ("config.json", "X-Repo-Commit", "../../../escaped", "no commit"),
        (WEIGHTS, "X-Repo-Commit", "0" * 40, "another commit"),
        (WEIGHTS, "X-Linked-Etag", "../../../escaped", "etag"),
        (WEIGHTS, "X-Linked-Size", 10, "more than the 10 bytes"),
    ],
)
def test_replies_are_checked(hub, tmp_path, name, header, value, words):
    hub.faults["HEAD", name] = [with_header(header, value)]
    assert words in refusal()
    assert not any(tmp_path.rglob("escaped*"))


def test_redirects_are_bounded_and_stay_on_the_web(hub, tmp_path):
    again = answer_with(307, Location=f"/{REPOSITORY}/resolve/main/config.json")
    hub.faults["HEAD", "config.json"] = [again] * 11
    assert "redirected more than" in refusal()
    (tmp_path / "local").write_bytes(FILES[WEIGHTS])
    hub.faults["GET", WEIGHTS] = [answer_with(302, Location=(tmp_path / "local").as_uri())]
    assert "not an http" in refusal()


def test_two_processes_download_once(hub, expected):
    hub.faults["GET", WEIGHTS] = [lambda _: time.sleep(0.5)]
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(lambda _: classify(), range(3))) == [expected] * 3
    assert len(hub.downloads(WEIGHTS)) == 1


def test_a_download_that_cannot_grow_resumes(hub, expected):
    size = len(FILES[WEIGHTS]) // 2

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    call = [BUILD / "sard", "classify", REPOSITORY, "good"]
    process = subprocess.run(call, capture_output=True, text=True, preexec_fn=limit)
    assert process.returncode == 1
    assert "File too large" in process.stderr
    assert not (hub.entry / "blobs" / BLOB).exists()
    assert classify() == expected
    assert hub.downloads(WEIGHTS)[-1]["Range"] == f"bytes={size}-"


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_signal_leaves_nothing_under_a_final_name(hub, expected, ending):
    arrived, killed = threading.Event(), threading.Event()

    def stall(_):
        arrived.set()
        killed.wait(60)

    def heed_interrupts():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    hub.faults["GET", WEIGHTS] = [with_body(lambda body: body[:500]), stall]
    call = [BUILD / "sard", "classify", REPOSITORY, "good"]
    with subprocess.Popen(call, preexec_fn=heed_interrupts) as process:
        assert arrived.wait(60)
        process.send_signal(ending)
    assert process.returncode == -ending
    killed.set()
    assert not (hub.entry / "blobs" / BLOB).exists()
    assert classify() == expected
    assert hub.downloads(WEIGHTS)[-1]["Range"] == "bytes=500-"
