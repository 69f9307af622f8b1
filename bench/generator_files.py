"""The files that the generating peers run, made on demand and kept under $SARD_TEST_CACHE."""

import contextlib
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from support.environments import python_of
from support.foreign import CACHE

from bench.setting import output_of

PEERS = Path(CACHE).parent / "generators"
LLAMA_PACKAGE = "llama-cpp-python==0.3.38"
GGUF_TYPES = {"float32": "f32", "int16": "bf16", "int8": "q8_0"}


@contextlib.contextmanager
def making(path: Path) -> Iterator[Path]:
    """A path to write to, which takes the given one's place when all is done."""
    PEERS.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=PEERS) as folder:
        yield Path(folder) / path.name
        (Path(folder) / path.name).rename(path)


def llama_package() -> Path:
    """The source of llama.cpp and its Python bindings, with the library built for this machine."""
    package = PEERS / "llama-cpp-python"
    if not package.exists():
        with making(package) as made:
            source_only = "--no-deps", "--no-binary", "llama-cpp-python", "--dest", made.parent
            output_of("python3", "-m", "pip", "download", *source_only, LLAMA_PACKAGE)
            shutil.unpack_archive(next(made.parent.glob("*.tar.gz")), made.parent / "source")
            next((made.parent / "source").iterdir()).rename(made)
    source = package / "vendor" / "llama.cpp"
    if not (source / "build" / "bin" / "libllama.so").exists():
        options = "-DCMAKE_BUILD_TYPE=Release", "-DGGML_NATIVE=ON", "-DLLAMA_OPENSSL=OFF"
        output_of("cmake", "-S", source, "-B", source / "build", *options)
        output_of("cmake", "--build", source / "build", "--target", "llama", "--parallel", 2)
    return package


def gguf(model: str, precision: str) -> Path:
    from transformers import AutoModelForCausalLM, AutoTokenizer

    path = PEERS / f"{Path(model).name}-{GGUF_TYPES[precision]}.gguf"
    if not path.exists():
        script = llama_package() / "vendor" / "llama.cpp" / "convert_hf_to_gguf.py"
        with making(path) as made:
            folder = made.parent / "checkpoint"  # saved anew, without the masks that it refuses
            AutoModelForCausalLM.from_pretrained(model).save_pretrained(folder)
            AutoTokenizer.from_pretrained(model).save_pretrained(folder)
            options = "--outtype", GGUF_TYPES[precision], "--outfile", made
            output_of(sys.executable, script, folder, *options)
    return path


def beam_search(model: str, precision: str) -> Path:
    """T5 in ONNX Runtime's BeamSearch operator."""
    path = PEERS / f"{Path(model).name}-beam-search-{precision}.onnx"
    if path.exists():
        return path
    with making(path) as made:
        if precision == "int8":
            import onnx
            from onnxruntime.quantization import quantize_dynamic

            graph = onnx.load(beam_search(model, "float32"))
            graph.opset_import.add(domain="com.microsoft", version=1)  # the converter omits it
            options = {"EnableSubgraph": True, "DefaultTensorType": 1}
            quantize_dynamic(graph, made, extra_options=options)
            graph = onnx.load(made)
            graph.graph.node[-1].domain = "com.microsoft"  # the quantizer drops it
            onnx.save(graph, made)
            return path
        command = [python_of("beam-search"), "-m", "onnxruntime.transformers.convert_generation"]
        command += ["-m", model, "--model_type", "t5", "--output", str(made)]
        command += ["--cache_dir", str(made.parent), "--disable_parity", "--disable_perf_test"]
        command += ["--disable_shared_initializers"]
        # It fails on the halves that it has optimised, and works from those that it has not.
        if subprocess.run(command, capture_output=True).returncode:
            decoder = next(made.parent.rglob("*_decoder.onnx"))
            encoder = next(made.parent.rglob("*_encoder.onnx"))
            output_of(*command, "--decoder_onnx", decoder, "--encoder_decoder_init_onnx", encoder)
    return path


def converted(kind: str, model: str, int8: bool = False) -> Path:
    """A folder for OpenVINO ("openvino") or CTranslate2 ("ctranslate")."""
    folder = PEERS / (f"{Path(model).name}-{kind}" + "-int8" * int8)
    if not folder.exists():
        tools = Path(python_of("generators")).parent
        with making(folder) as made:
            if kind == "openvino":
                options = "--model", model, "--weight-format", "int8" if int8 else "fp32"
                task = "text-generation" if "gpt2" in model else "text2text-generation"
                export = tools / "optimum-cli", "export", "openvino"
                output_of(*export, *options, "--task", f"{task}-with-past", made)
            else:
                output_of(
                    tools / "ct2-transformers-converter", "--model", model, "--output_dir", made
                )
    return folder
