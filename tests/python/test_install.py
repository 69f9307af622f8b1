"""What `cmake --install` gives, used as docs/installing.md says, after moving it elsewhere."""

import gzip
import json
import os
import re
import shlex
import subprocess

import pytest
from support.common import BUILD, FIXTURES, ROOT, sard
from support.generating import GENERATORS, generated
from support.models import MODELS
from support.tasks import case_name

EXAMPLES = ROOT / "examples"
MANUAL = (ROOT / "docs" / "installing.md").read_text()


def run(*words, **options):
    process = subprocess.run(list(map(str, words)), capture_output=True, text=True, **options)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    run("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


@pytest.fixture(scope="module")
def libraries(prefix):
    return next(prefix.rglob("libsard.a")).parent


def compile_as_documented(source, linking, libraries, program):
    shared, static = re.findall(r"^cc classify\.c .*", MANUAL, re.MULTILINE)
    line = {"shared": shared, "static": static}[linking]
    line = line.replace("classify.c", shlex.quote(str(source)))
    line += f" -std=c99 -Wall -Werror -o {shlex.quote(str(program))}"
    run("sh", "-c", line, env=os.environ | {"PKG_CONFIG_PATH": str(libraries / "pkgconfig")})


def run_linked(program, linking, libraries, *words):
    needed = re.findall(r"NEEDED.*\[(libsard.*)\]", run("readelf", "--dynamic", program))
    assert needed == {"shared": ["libsard.so.0"], "static": []}[linking]
    return run(program, *words, env={"LD_LIBRARY_PATH": str(libraries)})


def assert_examples_work(classify, generate, linking, libraries):
    cases = json.loads(gzip.decompress((FIXTURES / "tasks.json.gz").read_bytes()))
    case = next(case for case in cases if case_name(case) == "classify-bert-classifier")
    words = MODELS / case["model"], *case["texts"][0]
    label, score = run_linked(classify, linking, libraries, *words).split()
    assert label == case["expected"][0]["label"]
    assert float(score) == pytest.approx(case["expected"][0]["score"], abs=1e-4)

    answers = generated("t5-lm")
    greedy = {"max_new_tokens": 14, "num_beams": 1}
    case = next(case for case in answers["cases"] if case["settings"] == greedy)
    words = GENERATORS / "t5-lm", answers["prompts"][0], greedy["max_new_tokens"]
    assert run_linked(generate, linking, libraries, *words) == case["texts"][0] + "\n"


@pytest.mark.parametrize("linking", ["shared", "static"])
def test_the_examples_through_pkg_config(linking, libraries, tmp_path):
    for name in "classify", "generate":
        compile_as_documented(EXAMPLES / f"{name}.c", linking, libraries, tmp_path / name)
    assert_examples_work(tmp_path / "classify", tmp_path / "generate", linking, libraries)


def test_the_examples_through_cmake(prefix, libraries, tmp_path):
    run("cmake", "-S", EXAMPLES, "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", tmp_path)
    for linking, suffix in ("shared", ""), ("static", "-static"):
        programs = tmp_path / f"classify{suffix}", tmp_path / f"generate{suffix}"
        assert_examples_work(*programs, linking, libraries)


@pytest.mark.parametrize("name, table", [("libsard.so", "--dynamic"), ("libsard.a", "-g")])
def test_a_library_exports_the_header_and_nothing_else(name, table, prefix, libraries):
    header = re.sub("//.*", "", (prefix / "include" / "sard.h").read_text())
    declared = set(re.findall(r"\b(sard_\w+)\((?!\*)", header))
    listing = run("nm", table, "--defined-only", libraries / name)
    assert set(re.findall(r"^\w+ \w (.+)", listing, re.MULTILINE)) == declared
    assert "sard_model_open" in declared


@pytest.mark.parametrize("linking", ["shared", "static"])
def test_a_program_may_use_the_names_inside_the_library(linking, libraries, tmp_path):
    names = ["error_set", "error_message", "mem_alloc", "arena_alloc", "kernels"]
    assert set(names) <= set(run("nm", "--defined-only", libraries / "libsard.a").split())
    own = [f"void {name}(void) {{ __builtin_trap(); }}\n" for name in [*names, "fail", "arena_new"]]
    (tmp_path / "own.c").write_text((EXAMPLES / "classify.c").read_text() + "".join(own))
    compile_as_documented(tmp_path / "own.c", linking, libraries, tmp_path / "own")
    words = MODELS / "bert-classifier", "so good"
    expected = sard("classify", *words).stdout
    assert run_linked(tmp_path / "own", linking, libraries, *words) == expected


def test_the_command_and_the_packages_have_one_version(prefix, libraries):
    version = run(prefix / "bin" / "sard", "--version").split()[1]
    assert run("pkg-config", "--modversion", libraries / "pkgconfig" / "sard.pc") == f"{version}\n"
    assert (libraries / "libsard.so").resolve().name == f"libsard.so.{version}"


def test_the_man_page_says_all_that_the_help_does(prefix):
    page = prefix / "share" / "man" / "man1" / "sard.1"
    formatter = ["groff", "-man", "-Tascii", "-P-cbou", "-rLL=200n", "-ww", page]
    rendered = subprocess.run(formatter, capture_output=True, text=True, check=True)
    assert rendered.stderr == ""
    overview = sard("--help").stdout
    commands = re.findall(r"^  (\w+)  ", overview, re.MULTILINE)
    assert "export" in commands
    shown = " ".join(rendered.stdout.split())
    for text in [overview, *(sard(command, "--help").stdout for command in commands)]:
        for line in text.replace("Usage: ", "").splitlines():
            assert " ".join(line.split()) in shown
