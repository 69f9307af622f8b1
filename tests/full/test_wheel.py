"""Installing the package into a clean environment, from a wheel and from the repository."""

import json
import os
import re
import subprocess
import sys
import zipfile

import pytest
from support.common import FIXTURES, ROOT, SST2
from support.environments import python_of

# What every Linux has, by the manylinux standard.
SYSTEM_LIBRARY = re.compile(r"ld-linux|lib(c|m|dl|pthread|resolv|z|gcc_s|nss_\w+)\.so")
USE = f"""
import sard
sard.export("{SST2}", "sst2.onnx")
print(sard.pipeline("text-classification", "sst2.onnx")("This film is so bad")[0]["label"])
"""


def run(*words, cwd=None, **env):
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    command = list(map(str, words))
    process = subprocess.run(command, capture_output=True, text=True, cwd=cwd, env=inherited | env)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


def install(requirement, folder):
    """The new environment's folder of programs."""
    programs = folder / "environment" / "bin"
    run(sys.executable, "-m", "venv", "--without-pip", programs.parent)
    pip = python_of("wheel"), "-m", "pip", "--python", programs / "python"
    run(*pip, "install", "--no-compile", requirement, cwd=folder)
    assert {line.split("=")[0] for line in run(*pip, "list", "--format=freeze").split()} == {
        "numpy",
        "sard",
    }
    return programs


def assert_exports_and_classifies(programs, folder, **env):
    assert run(programs / "python", "-c", USE, cwd=folder, **env) == "NEGATIVE\n"
    printed = run(programs / "sard", "classify", folder / "sst2.onnx", "This film is so bad")
    assert printed.split() == ["NEGATIVE", "0.9998"]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(python_of("wheel"), ROOT / "scripts" / "build_wheel.py", folder)
    (built,) = folder.iterdir()
    return built


@pytest.fixture(scope="module")
def programs(wheel, tmp_path_factory):
    return install(wheel, tmp_path_factory.mktemp("installed"))


def test_the_wheel_is_small_typed_and_for_every_later_python(wheel):
    assert wheel.stat().st_size < 10e6
    assert re.fullmatch(r"sard-[\d.]+-cp311-abi3-manylinux_.*\.whl", wheel.name)
    names = zipfile.ZipFile(wheel).namelist()
    assert {"sard/py.typed", "sard/_native.pyi"} <= set(names)
    assert any(re.search("licenses/libcurl.*/copyright", name) for name in names)


def test_the_wheel_downloads_exports_and_classifies(programs, tmp_path):
    assert_exports_and_classifies(programs, tmp_path, HF_HUB_CACHE=str(tmp_path / "empty"))


@pytest.mark.parametrize("through", ["package", "command"])
def test_the_wheel_takes_no_library_from_the_machine_that_built_it(programs, through, tmp_path):
    """A download and a zip archive call for the libraries that are loaded on first use."""
    archive = FIXTURES / "weight_formats" / "pytorch-zip" / "pytorch_model.bin"
    config = FIXTURES / "weight_formats" / "safetensors"
    model = "sentence-transformers/all-MiniLM-L6-v2"
    calls = {
        "package": [
            ["python", "-c", f"import sard; sard.Tokenizer({model!r})"],
            ["python", "-c", f"import sard; sard.load({str(archive)!r}, config={str(config)!r})"],
        ],
        "command": [
            ["sard", "tokenize", model, "a"],
            ["sard", "inspect", archive, "--config", config],
        ],
    }

    def libraries_of(name, *commands):
        env = {"LD_DEBUG": "files", "LD_DEBUG_OUTPUT": str(tmp_path / name)}
        for program, *words in commands:
            run(programs / program, *words, HF_HUB_CACHE=str(tmp_path / "empty"), **env)
        log = "".join(path.read_text() for path in tmp_path.glob(f"{name}.*"))
        return set(re.findall("calling init: (.*)", log))

    pythons = libraries_of("python", ["python", "-c", "import json, threading, numpy.typing"])
    ours = libraries_of("sard", *calls[through]) - pythons
    carried = {path for path in ours if path.startswith(str(programs.parent))}
    assert not {path for path in ours - carried if not SYSTEM_LIBRARY.search(path)}
    for name in "libcurl", "libnettle", "libzip", "libcjson":
        assert any(f"sard.libs/{name}" in path for path in carried)


def test_the_extra_brings_ray_data(wheel):
    options = "--dry-run", "--quiet", "--ignore-installed", "--report", "-"
    report = json.loads(run(python_of("wheel"), "-m", "pip", "install", *options, f"{wheel}[ray]"))
    assert {"ray", "pyarrow"} <= {each["metadata"]["name"] for each in report["install"]}


def test_the_last_commit_installs_from_git(tmp_path):
    assert_exports_and_classifies(install(f"git+file://{ROOT}", tmp_path), tmp_path)
