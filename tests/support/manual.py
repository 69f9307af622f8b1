"""Finding the examples in the README and the docs, and running them as they are written."""

import json
import os
import re
import shutil
import subprocess

import numpy as np
from onnx import helper

from support.common import BUILD, FIXTURES, ROOT, SST2, sard
from support.graphs import floats, make_model
from support.models import MODELS
from support.package import run_python

PAGES = {path.stem: path.read_text() for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}
IMPORTS = "import numpy, onnxruntime, onnxruntime_extensions\n"  # one-file.md leaves them out
LARGE_IMPORT = re.compile(r"^(?:import|from) (ray|torch|transformers)\b", re.MULTILINE)


def blocks(page):
    """Each block's language and text. Of a diff, only the new side is kept."""
    for language, text in re.findall(r"^```(\w*)\n(.*?)^```", PAGES[page], re.M | re.S):
        if language == "diff":
            text = re.sub(r"^(-.*\n|[+ ])", "", text, flags=re.M)
            language = "" if text.startswith("sard ") else "python"
        yield language, text


def commands(page):
    """Each sard command, and what the page says that it prints. A synopsis has MODEL in it."""
    text = "".join(text for language, text in blocks(page) if language in ("", "sh"))
    pattern = r"^(\$ )?(sard (?!.*MODEL).*)\n(?(1)([^$].*)?)"
    return [
        (line, below or "".join(re.findall(r"# ([A-Z]+ [\d.]+)$", line)))
        for _, line, below in re.findall(pattern, text.replace("\\\n", ""), re.M)
    ]


def programs(page):
    """A page's Python is one program, except for the blocks that need a large package."""
    texts = [text for language, text in blocks(page) if language == "python"]
    plain = "".join(text for text in texts if not LARGE_IMPORT.search(text))
    found = {"": (IMPORTS if "onnxruntime_extensions." in plain else "") + plain} if plain else {}
    for text in texts:
        if large := LARGE_IMPORT.search(text):
            found[large[1]] = found.get(large[1], "") + text
    return found


WITH_EXAMPLES = sorted(page for page in PAGES if commands(page) or programs(page))


def prepare(folder):
    """Writes the files that the examples take for granted."""
    sard("export", SST2, folder / "sst2.onnx")
    (folder / "model.onnx").symlink_to("sst2.onnx")
    for name in "checkpoint", "tuned":
        shutil.copytree(MODELS / "distilbert-classifier", folder / name)
    shutil.copytree(FIXTURES / "weight_formats" / "safetensors", folder / "my-bert")
    (folder / "my-bert" / "vocab.txt").rename(folder / "vocab.txt")
    (folder / "lines.txt").write_text("This film is so bad\nAnna lives in Berlin.\n")
    (folder / "articles.jsonl").write_text(json.dumps({"text": "Anna lives in Berlin."}) + "\n")
    np.save(folder / "ids.npy", np.ones(3, np.float32))
    node = helper.make_node("Mul", ["input", "scale"], ["output"])
    theirs = make_model([node], [floats("input", [3]), floats("scale", [])], [floats("output")])
    (folder / "theirs.onnx").write_bytes(theirs.SerializeToString())


def run_commands(page, folder):
    """What each printed, and what the page says that it prints."""
    env = os.environ | {"PATH": f"{BUILD}{os.pathsep}{os.environ['PATH']}"}
    outputs = []
    for line, promised in commands(page):
        process = subprocess.run(line, shell=True, cwd=folder, env=env, capture_output=True)
        assert process.returncode == 0, (line, process.stderr)
        outputs.append((process.stdout.decode(), promised))
    return outputs


def run_program(page, folder, package=""):
    return run_python(programs(page)[package], cwd=folder) if package in programs(page) else ""


def assert_prints_its_comments(program, printed):
    """The comment on a `print` is a line of the output, where three dots stand for anything."""
    for promised in re.findall(r"^print\(.*\)  # (.*)", program, re.M):
        pattern = ".*".join(map(re.escape, promised.split("...")))
        assert re.search(f"{pattern}$", printed, re.M), (promised, printed)


def c_programs():
    """The whole program of c-api.md, and its fragments as one more."""
    whole, *fragments = (text for language, text in blocks("c-api") if language == "c")
    function = re.compile(r"^static .*?}\n\n", re.M | re.S)
    functions = "".join(function.findall("".join(fragments)))
    cancelling, tensors, generation = (function.sub("", text) for text in fragments)
    return (
        whole,
        f"""
#include <stdio.h>
#include <time.h>
#include <sard.h>
{functions}
static sard_session *open_session(const char *name) {{
    sard_model *model;
    sard_session *session = NULL;
    if (sard_model_open(name, NULL, &model) == SARD_OK) sard_session_create(model, NULL, &session);
    return session;
}}
int main(void) {{
    sard_session *session = open_session("sst2.onnx");
    {tensors}
    if (status == SARD_OK) {{
        {cancelling}
        if (status != SARD_OK) return status;
    }}
    if (status == SARD_OK) {{
        sard_text prompt = {{"translate English to German: Good night.", 40}};
        sard_results *results;
        session = open_session("t5-small");
        {generation}
        return status;
    }}
    return status;
}}
""",
    )


def run_c(source, folder):
    """Compiles as c-api.md says, in a folder that looks like a checkout."""
    for name, target in ("include", ROOT / "include"), ("build", BUILD):
        (folder / name).unlink(missing_ok=True)
        (folder / name).symlink_to(target)
    (folder / "example.c").write_text(source)
    (line,) = re.findall(r"^cc example\.c .*", PAGES["c-api"], re.M)
    return subprocess.check_output(f"{line} && ./a.out", shell=True, cwd=folder).decode()
