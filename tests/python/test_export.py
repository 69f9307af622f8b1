"""What export writes, what verify notices, and opening the files again."""

import json
import shutil

import numpy as np
import onnx
import pytest
from support.common import FIXTURES, assert_equal, sard, sard_error, sard_json
from support.models import (
    MODELS,
    assert_outputs_equal,
    assert_runs_right,
    cases,
    edited_copy,
    export,
    ports,
    run_sard,
)

CLASSIFIER = MODELS / "bert-classifier"
TEXT = "This film is so bad"


def files_in(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def assert_same_scores(model, reference):
    ours, theirs = (sard_json("classify", m, TEXT, "--top", 3)[0] for m in (model, reference))
    assert [entry["label"] for entry in ours] == [entry["label"] for entry in theirs]
    assert_equal([entry["score"] for entry in ours], [entry["score"] for entry in theirs])


def make_foreign(name, folder, *flags):
    """A file without sard's metadata in FOLDER/onnx, and the checkpoint's other files above it."""
    shutil.copytree(MODELS / name, folder)
    (folder / "model.safetensors").unlink()
    path = export(MODELS / name, folder / "onnx" / "model.onnx", *flags)
    model = onnx.load(path)
    del model.metadata_props[:]
    del model.graph.output[1:]
    onnx.save(model, path)
    return path


# ---- Inputs and names


def test_inputs_are_picked_and_ordered(tmp_path):
    path = export(CLASSIFIER, tmp_path / "m.onnx", "--inputs", "token_type_ids,input_ids")
    assert list(ports(path)[0]) == ["token_type_ids", "input_ids"]
    inputs, expected = cases(CLASSIFIER.name)["full"]
    del inputs["attention_mask"]
    assert_runs_right(path, [(inputs, expected)])

    path = export(CLASSIFIER, path, "--inputs", "input_ids,attention_mask", "--opset", 12)
    inputs, _ = cases(CLASSIFIER.name)["right"]
    inputs["token_type_ids"][:] = 0
    expected = run_sard(CLASSIFIER, inputs)
    del inputs["token_type_ids"]
    assert_runs_right(path, [(inputs, expected)])


def test_renamed_tensors_keep_their_roles(tmp_path):
    renames = ["input_ids=input", "logits=output", "sequence_length=sentence_length"]
    flags = [word for rename in renames for word in ("--rename", rename)]
    path = export(CLASSIFIER, tmp_path / "m.onnx", "--inputs", "input_ids", *flags)
    assert ports(path) == [
        {"input": ["batch_size", "sentence_length"]},
        {"output": ["batch_size", 3]},
    ]
    assert_same_scores(path, CLASSIFIER)
    sard("verify", path, "--against", CLASSIFIER)

    again = export(path, tmp_path / "again.onnx", "--rename", "input=x", "--rename", "batch_size=n")
    assert ports(again) == [{"x": ["n", "sentence_length"]}, {"output": ["n", 3]}]
    assert_same_scores(again, CLASSIFIER)


@pytest.mark.parametrize(
    "flags, words",
    [
        (["--inputs", "attention_mask"], '"input_ids" cannot be left out'),
        (["--inputs", "input_ids,pixels"], 'no input "pixels"'),
        (["--inputs", "input_ids,input_ids"], "twice"),
        (["--rename", "nothing=x"], '"nothing"'),
        (["--rename", "logits"], "OLD=NEW"),
        (["--rename", "logits=input_ids"], "taken"),
        (["--rename", "batch_size=sequence_length"], "taken"),
        (["--opset", "11"], "12 to 23"),
        (["--opset", "24"], "12 to 23"),
    ],
)
def test_a_wrong_call_writes_nothing(flags, words, tmp_path):
    assert words in sard_error("export", CLASSIFIER, tmp_path / "m.onnx", *flags, status=2)
    assert not list(tmp_path.iterdir())


# ---- Files and folders


def test_external_data(tmp_path):
    path = tmp_path / "ein Ordner ü" / "m.onnx"
    [report] = sard_json("export", CLASSIFIER, path, "--external-data")
    files = files_in(path.parent)
    assert files.keys() == {"m.onnx", "m.onnx_data"}
    assert report["external_data"] and report["bytes"] == sum(map(len, files.values()))
    onnx.checker.check_model(path, full_check=True)
    assert_runs_right(path, [cases(CLASSIFIER.name)["mixed"]])


def test_exports_are_reproducible(tmp_path):
    first, second = (export(CLASSIFIER, tmp_path / name) for name in ("a.onnx", "b.onnx"))
    assert first.read_bytes() == second.read_bytes()


def test_a_folder_and_exporting_over_it(tmp_path):
    folder = tmp_path / "new" / "out"
    sard("export", MODELS / "sentence-dense", folder, "--external-data")
    assert {"modules.json", "1_Pooling/config.json", "2_Dense/model.safetensors"} < set(
        files_in(folder)
    )
    inputs, expected = cases("sentence-dense")["mixed"]
    assert_outputs_equal(run_sard(folder, inputs), expected)

    (folder / "notes.txt").write_text("mine")
    sard("export", CLASSIFIER, folder)
    assert files_in(folder).keys() & {"modules.json", "model.onnx_data", "notes.txt"} == {
        "notes.txt"
    }
    assert json.loads((folder / "config.json").read_text())["id2label"]["2"] == "positive"
    assert_same_scores(folder, CLASSIFIER)
    assert [path.name for path in folder.parent.iterdir()] == ["out"]


def test_a_checkpoint_is_never_overwritten(tmp_path):
    model = edited_copy(CLASSIFIER.name, tmp_path)
    export(model, model / "model.onnx")
    before = files_in(model)
    assert "config.json" in sard_error("export", model, model)
    assert files_in(model) == before


@pytest.mark.parametrize("output", ["old", "old/model.onnx", "new", "new.onnx"])
def test_a_failed_check_changes_nothing(output, tmp_path):
    sard("export", CLASSIFIER, tmp_path / "old")
    before = files_in(tmp_path)
    # The spelled-out normalisation rounds otherwise than the fused one.
    exact = ["--opset", 12, "--rtol", 0, "--atol", 0]
    failed = sard("export", MODELS / "bert-base", tmp_path / output, *exact, status=1)
    assert "last_hidden_state" in failed.stderr
    assert files_in(tmp_path) == before
    assert [path.name for path in tmp_path.iterdir()] == ["old"]


# ---- The metadata's format


def test_a_file_of_format_1_opens():
    """No later release may stop reading this file, so it is never written again.

    The scores are those of transformers' pipeline on the checkpoint that it came from.
    """
    [answers] = sard_json("classify", FIXTURES / "format-1.onnx", TEXT, "--top", 3)
    assert [answer["label"] for answer in answers] == ["neutral", "positive", "negative"]
    assert_equal([answer["score"] for answer in answers], [0.845587, 0.610550, 0.590801])


def test_a_later_format_is_refused(tmp_path):
    model = onnx.load(FIXTURES / "format-1.onnx")
    next(entry for entry in model.metadata_props if entry.key == "sard.format").value = "9"
    onnx.save(model, tmp_path / "m.onnx")
    assert "format 9" in sard_error("classify", tmp_path / "m.onnx", TEXT)


def test_a_file_for_another_task_is_refused():
    assert "text-classification" in sard_error("tag", FIXTURES / "format-1.onnx", TEXT)


# ---- Other exporters' files


def test_a_foreign_file_uses_the_files_around_it(tmp_path):
    path = make_foreign(CLASSIFIER.name, tmp_path / "theirs")
    assert_same_scores(path, CLASSIFIER)
    assert_same_scores(tmp_path / "theirs", CLASSIFIER)


def test_a_foreign_file_with_names_of_its_own(tmp_path):
    flags = ["--inputs", "input_ids", "--rename", "input_ids=x", "--rename", "logits=y"]
    assert_same_scores(make_foreign(CLASSIFIER.name, tmp_path / "theirs", *flags), CLASSIFIER)


def test_a_foreign_file_runs_without_them(tmp_path):
    path = make_foreign(CLASSIFIER.name, tmp_path / "theirs")
    inputs, expected = cases(CLASSIFIER.name)["mixed"]
    (tmp_path / "theirs" / "config.json").write_text("{broken")
    assert_outputs_equal(run_sard(path, inputs), expected)
    assert "config.json" in sard_error("classify", path, TEXT)
    for file in (tmp_path / "theirs").glob("*.json"):
        file.unlink()
    assert_outputs_equal(run_sard(path, inputs), expected)
    assert "tokenizer" in sard_error("classify", path, TEXT)


@pytest.mark.parametrize("name", ["sentence-mean", "sentence-dense"])
def test_a_foreign_embedding_graph_gets_its_pooling(name, tmp_path):
    path = make_foreign(name, tmp_path / "theirs", "--opset", 12)
    texts = [TEXT, "good"]
    expected = sard_json("embed", MODELS / name, *texts)
    assert_equal(sard_json("embed", path, *texts), expected)
    # Exported again, it carries all that lay around it.
    alone = export(tmp_path / "theirs", tmp_path / "alone" / "m.onnx")
    assert_equal(sard_json("embed", alone, *texts), expected)
    assert_runs_right(alone, [cases(name)["mixed"]])


# ---- verify


def test_verify_says_what_it_compared(tmp_path):
    path = export(MODELS / "bert-qa", tmp_path / "m.onnx")
    [report] = sard_json("verify", path, "--against", MODELS / "bert-qa")
    assert report["passed"] and "m.onnx" in report["compared"] and "bert-qa" in report["compared"]
    assert [output["name"] for output in report["outputs"]] == ["start_logits", "end_logits"]
    assert "m.onnx (fused)" in sard("verify", path).stdout


def test_a_transposed_matrix_fails_and_names_the_output(tmp_path):
    path = export(MODELS / "bert-base", tmp_path / "m.onnx")
    model = onnx.load(path)
    weight = next(w for w in model.graph.initializer if w.name == "pooler.dense.weight")
    weight.raw_data = onnx.numpy_helper.to_array(weight).T.tobytes()
    onnx.save(model, path)
    failed = sard("verify", path, "--against", MODELS / "bert-base", "--json", status=1)
    assert '"pooler_output"' in failed.stderr
    problems = [output["problem"] for output in json.loads(failed.stdout)["outputs"]]
    assert problems[0] is None and "differs" in problems[1]
    sard("verify", path, "--against", MODELS / "bert-base", "--atol", 2)


def test_verify_notices_an_ignored_mask(tmp_path):
    path = export(CLASSIFIER, tmp_path / "m.onnx")
    model = onnx.load(path)
    where = next(node for node in model.graph.node if node.op_type == "Where")
    where.input[2] = where.input[1]
    onnx.save(model, path)
    assert '"logits"' in sard("verify", path, "--against", CLASSIFIER, status=1).stderr


def test_verify_compares_names_and_shapes(tmp_path):
    path = export(CLASSIFIER, tmp_path / "m.onnx")
    failed = sard("verify", path, "--against", MODELS / "bert-reranker", status=1)
    assert "[1, 3]" in failed.stderr and "[1, 1]" in failed.stderr
    whole = export(MODELS / "bert-base", tmp_path / "whole.onnx")
    part = make_foreign("bert-base", tmp_path / "part")
    assert '"pooler_output" is missing' in sard("verify", part, "--against", whole, status=1).stderr
    assert '"pooler_output"' in sard("verify", whole, "--against", part, status=1).stderr


def test_verify_on_the_users_texts(tmp_path):
    """Only a text with one rare token reads the row that was changed."""
    path = export(CLASSIFIER, tmp_path / "m.onnx")
    model = onnx.load(path)
    weight = next(w for w in model.graph.initializer if "word_embeddings" in w.name)
    table = onnx.numpy_helper.to_array(weight).copy()
    table[sard_json("tokenize", path, "?")[0]["ids"][1]] *= -1
    weight.raw_data = table.tobytes()
    onnx.save(model, path)

    texts = tmp_path / "texts.txt"
    lines = [TEXT, "", "long " * 100] * 10
    texts.write_text("\n".join(lines) + "\n")
    assert "30 texts" in sard("verify", path, "--against", CLASSIFIER, "--input", texts).stdout
    texts.write_text("\n".join([*lines, "what?"]))
    sard("verify", path, "--against", CLASSIFIER, "--input", texts, status=1)


def test_verify_against_saved_arrays(tmp_path):
    path = export(CLASSIFIER, tmp_path / "m.onnx", "--rename", "logits=output")
    inputs, expected = cases(CLASSIFIER.name)["right"]
    saved = tmp_path / "saved.npz"

    def verify(status, **arrays):
        np.savez(saved, **inputs, **arrays)
        return sard("verify", path, "--against", saved, status=status).stderr

    logits = expected["logits"]
    verify(0, logits=logits)
    verify(0, output=logits.astype(np.float64))
    assert '"output" differs in 9 of 9' in verify(1, output=logits * 1.01)
    assert '"output" differs' in verify(1, output=logits * np.nan)
    assert '"scores"' in verify(1, scores=logits)
    assert "no expected output" in verify(1)
    inputs["attention_mask"][1] = 0  # so this row is left out
    verify(0, output=logits)
