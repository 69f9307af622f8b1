"""What the commands share: flags, errors, input, output files, pipes and terminals."""

import json
import os
import pty
import re
import resource
import shutil
import signal
import subprocess
import time

import onnx
import pytest
from support.common import BUILD, FIXTURES, ROOT, sard, sard_error, sard_json
from support.tasks import peak_megabytes

MODELS = FIXTURES / "models"
CLASSIFIER = MODELS / "bert-classifier"


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    path = tmp_path_factory.mktemp("command") / "new folder" / "модель.onnx"
    sard("export", CLASSIFIER, path)
    return path


def start(*args, **streams):
    return subprocess.Popen([BUILD / "sard", *map(str, args)], text=True, **streams)


def test_help_and_manual_cover_every_command_and_flag():
    manual = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    commands = re.findall(r"^  ([a-z]+)  ", sard("--help").stdout, re.MULTILINE)
    assert {"export", "classify", "run", "bench"} < set(commands)
    for command in commands:
        text = sard(command, "--help").stdout
        examples, flags = (re.findall(r"--[a-z-]+", part) for part in text.split("\nFlags:\n"))
        assert f"Examples:\n  sard {command} " in text
        assert set(examples) <= set(flags)
        assert [word for word in [f"sard {command}", *flags] if word not in manual] == []


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "a command is needed"),
        (["clasify"], "unknown command 'clasify'"),
        (["classify"], "needs a MODEL"),
        (["classify", CLASSIFIER, "--tpo", 2], "unknown flag --tpo"),
        (["classify", CLASSIFIER, "--opset=12"], "unknown flag --opset"),
        (["classify", CLASSIFIER, "-x"], "unknown flag -x"),
        (["classify", CLASSIFIER, "--top"], "--top needs a value"),
        (["classify", CLASSIFIER, "-o", "--json"], "-o needs a value"),
        (["classify", CLASSIFIER, "--top", "0"], "whole number"),
        (["classify", CLASSIFIER, "--top=1", "--top=2"], "twice"),
        (["classify", CLASSIFIER, "--json=yes"], "takes no value"),
        (["classify", CLASSIFIER, "a", "--input", "b"], "not both"),
        (["classify", CLASSIFIER, "a", "b", "--pair", "c"], "once for each"),
        (["classify", CLASSIFIER, "a", "--precision", "int4"], "float32"),
        (["classify", CLASSIFIER, "a", "-o", "x.npy"], "embed"),
        (["classify", "-"], "both come from standard input"),
        (["export", CLASSIFIER], "needs an OUTPUT"),
        (["export", CLASSIFIER, "a.onnx", "b.onnx"], "unexpected argument 'b.onnx'"),
        (["verify", CLASSIFIER, "--rtol", "-1"], "number from 0"),
    ],
)
def test_wrong_calls(words, message):
    assert message in sard_error(*words, status=2)


def test_bad_models(exported, tmp_path):
    assert "missing.onnx" in sard_error("classify", tmp_path / "missing.onnx", "a")
    (tmp_path / "cut.onnx").write_bytes(exported.read_bytes()[:9000])
    assert "cut.onnx" in sard_error("classify", tmp_path / "cut.onnx", "a")
    assert "text-classification" in sard_error("fill", exported, "[MASK]")
    process = subprocess.run(
        [BUILD / "sard", "classify", exported, "a"], env={"SARD_ISA": "mmx"}, capture_output=True
    )
    assert process.returncode != 0 and b"SARD_ISA" in process.stderr


def test_every_way_to_give_texts(exported, tmp_path):
    texts = ["-1 for the dog", "", "--top", "the fox, the dog"]
    expected = sard("classify", exported, "--precision=float32", texts[0], "--", *texts[1:]).stdout
    assert len(expected.splitlines()) == 4
    lines = "".join(text + "\n" for text in texts)
    (tmp_path / "texts.txt").write_text(lines)
    (tmp_path / "texts.csv").write_text("id,text\n" + "".join(f'1,"{text}"\n' for text in texts))
    assert sard("classify", exported, stdin=lines).stdout == expected
    assert sard("classify", exported, "--input", tmp_path / "texts.txt").stdout == expected
    flags = ["--input", tmp_path / "texts.csv", "--column", "text"]
    assert sard("classify", exported, *flags).stdout == expected
    assert sard("classify", "-", *flags, stdin=exported.read_bytes()).stdout == expected.encode()


def test_a_bad_line_is_named_and_leaves_the_old_output(exported, tmp_path):
    (tmp_path / "texts.txt").write_bytes(b"good\ngood\nbad \xff\n")
    (tmp_path / "out.txt").write_text("old")
    words = ["classify", exported, "--input", tmp_path / "texts.txt"]
    assert "line 3" in sard_error(*words, "-o", tmp_path / "out.txt")
    assert (tmp_path / "out.txt").read_text() == "old"
    assert sorted(os.listdir(tmp_path)) == ["out.txt", "texts.txt"]
    assert len(sard(*words, status=1).stdout.splitlines()) == 2
    assert "line 2" in sard_error("fill", MODELS / "bert-mlm", stdin="[MASK]\nnone\n")


def test_output_may_replace_the_input(exported, tmp_path):
    path = tmp_path / "texts.txt"
    path.write_text("the dog\nthe fox\n")
    sard("classify", exported, "--input", path, "-o", path)
    assert path.read_text() == sard("classify", exported, "the dog", "the fox").stdout


def test_each_line_is_answered_before_the_next_arrives(exported):
    with start("classify", exported, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        for text in ["the dog", "the fox"]:
            print(text, file=process.stdin, flush=True)
            assert process.stdout.readline() == sard("classify", exported, text).stdout


def test_memory_does_not_grow_with_the_file(exported, tmp_path):
    (tmp_path / "big.txt").write_text(("the quick brown fox " * 20 + "\n") * 120_000)
    assert peak_megabytes("tokenize", exported, "--input", tmp_path / "big.txt") < 40


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("name", ["a.npy", "a.txt"])
def test_an_interrupted_run_leaves_no_file(name, ending, tmp_path):
    def restore():
        signal.signal(ending, signal.SIG_DFL)

    words = ["embed", MODELS / "bert-base", "-o", tmp_path / name]
    with start(*words, stdin=subprocess.PIPE, preexec_fn=restore) as process:
        while not os.listdir(tmp_path) and process.poll() is None:
            time.sleep(0.01)
        time.sleep(0.05)
        process.send_signal(ending)
        assert process.wait() == -ending
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize("words", [["classify", "a"], ["inspect"], ["export", "-"]])
def test_a_closed_pipe_and_a_full_disk(exported, words):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as pipe, open("/dev/full", "w") as full:
        for stream, cause in [(pipe, "Broken pipe"), (full, "No space left on device")]:
            process = start(words[0], exported, *words[1:], stdout=stream, stderr=subprocess.PIPE)
            assert process.communicate()[1] == f"sard: cannot write standard output: {cause}\n"
            assert process.returncode == 1


def test_a_file_that_cannot_grow_is_not_left_behind(exported, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    words = ["classify", exported, *["a"] * 50, "-o", tmp_path / "out.txt"]
    process = start(*words, stderr=subprocess.PIPE, preexec_fn=limit)
    assert "out.txt" in process.communicate()[1]
    assert process.returncode == 1
    assert os.listdir(tmp_path) == []


def test_control_characters_stay_text(exported, tmp_path):
    nasty = 'x\x1b[2J\x9b\x7f\n\t"\\'
    model = onnx.load(exported)
    model.producer_name = nasty
    model.metadata_props.add(key=nasty, value=nasty)
    onnx.save(model, tmp_path / "model.onnx")
    rerank = ["rerank", MODELS / "bert-reranker", nasty, "--query", "a"]
    for words in [["inspect", tmp_path / "model.onnx"], rerank]:
        printed = sard(*words).stdout
        assert "x\\x1b[2J\\x9b\\x7f\\n\\t" in printed
        assert not re.search("[\x1b\x7f\x9b]", printed + sard(*words, "--json").stdout)
    assert sard_json("inspect", tmp_path / "model.onnx")[0]["metadata"][nasty] == nasty
    assert not re.search("[\x1b\x7f\x9b]", sard_error("inspect", tmp_path / f"{nasty}.onnx"))


def test_text_from_a_checkpoint_or_a_file_keeps_to_its_line(tmp_path):
    nasty = 'x\x1b]0;\x07\x85\r\n\t"\\\u2028\u202e'
    folder = shutil.copytree(MODELS / "bert-tagger", tmp_path / "model")
    config = json.loads((folder / "config.json").read_text())
    config["id2label"] = dict.fromkeys(config["id2label"], nasty + "BYTE")
    (folder / "config.json").write_bytes(json.dumps(config).encode().replace(b"BYTE", b"\xff"))
    rows = (json.dumps({"text": f"the {nasty} dog"}) + "\n") * 2
    for words in [["tag", folder], ["tokenize", MODELS / "roberta-base"]]:
        for flags in [], ["--json"]:
            lines = sard(*words, "--column", "text", *flags, stdin=rows).stdout.splitlines()
            assert len(lines) == 2 and all(line.replace("\t", "").isprintable() for line in lines)
    [[entity, *_]] = sard_json("tag", folder, "the dog")
    assert entity["entity_group"] == nasty + "\ufffd"
    report = sard("export", folder, tmp_path / "m.onnx", "--rename", f"logits={nasty}").stdout
    assert all(line.isprintable() for line in report.split("\n")) and 'x ]0;     "' in report
    described = {entry.key: entry.value for entry in onnx.load(tmp_path / "m.onnx").metadata_props}
    assert any(json.dumps(nasty[:3])[1:-1] in value for value in described.values())


def test_progress_shows_on_a_terminal_only(exported, tmp_path):
    (tmp_path / "texts.txt").write_text("the dog\n" * 10)
    words = ["classify", exported, "--input", tmp_path / "texts.txt"]
    assert sard(*words).stderr == ""
    screen, terminal = pty.openpty()
    assert start(*words, stdout=subprocess.DEVNULL, stderr=terminal).wait() == 0
    os.close(terminal)
    assert re.fullmatch(rb".*\] +0% 0 texts\r\x1b\[K", os.read(screen, 4096), re.DOTALL)
    os.close(screen)


def test_models_pass_through_streams(exported, tmp_path):
    original = exported.read_bytes()
    sard("export", exported, tmp_path / "copy.onnx")
    assert (tmp_path / "copy.onnx").read_bytes() == original
    assert sard("export", "-", "-", stdin=original).stdout == original
    assert sard("export", CLASSIFIER, "-", stdin=b"").stdout == original


def test_inspect(exported):
    (facts,) = sard_json("inspect", exported)
    model = onnx.load(exported)
    assert [port["name"] for port in facts["inputs"]] == [value.name for value in model.graph.input]
    assert facts["inputs"][0]["shape"] == ["batch_size", "sequence_length"]
    assert facts["outputs"] == [{"name": "logits", "type": "float32", "shape": ["batch_size", 3]}]
    assert sum(facts["operators"].values()) == len(model.graph.node)
    assert facts["weight_bytes"] == sum(
        onnx.numpy_helper.to_array(weight).nbytes for weight in model.graph.initializer
    )
    assert facts["metadata"] == {entry.key: entry.value for entry in model.metadata_props}
    assert sum(count for name, count in facts["fused"].items() if "Attention" in name) == 2
    assert "Softmax" in facts["operators"] and "Softmax" not in facts["unfused"]
    assert "input_ids int64 [batch_size, sequence_length]" in sard("inspect", exported).stdout


def test_bench(exported):
    texts = ["the dog", "the fox"]
    tokens = sum(len(row["ids"]) for row in sard_json("tokenize", exported, *texts))
    (timed,) = sard_json("bench", exported, *texts, "--one-at-a-time", "--rounds=4", "--profile")
    assert (timed["task"], timed["tokens"], timed["rounds"]) == ("classify", tokens, 4)
    assert 0 < timed["best_ms"] <= timed["median_ms"]
    assert sum(row["calls"] for row in timed["profile"] if "Attention" in row["operator"]) == 4

    assert "per run" in sard("bench", exported, "--shape", "batch_size=2", "--rounds=1").stdout
    assert "48" in sard_error("bench", exported, "--shape=sequence_length=49")
    assert "size=2" in sard_error("bench", exported, "--shape=size=2", status=2)

    flags = ["--load", "--checkpoint", CLASSIFIER, "--rounds=1", "--json"]
    loads = json.loads(sard("bench", exported, "the dog", *flags).stdout)
    assert list(loads) == ["path", "bytes", "read_then_bytes", "checkpoint"]
