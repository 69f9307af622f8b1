"""The Python package among threads, signals, pickles, forks and batches of Ray's."""

import io
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import sard
import sard.ray
from onnx import TensorProto, helper
from support.generating import GENERATORS
from support.graphs import floats, make_model
from support.models import MODELS
from support.package import run_python

CLASSIFIER, EMBEDDER = MODELS / "bert-classifier", MODELS / "sentence-mean"
TEXTS = ["so bad", "Anna lives in Berlin.", "the quick brown fox"]

# `negate(n)` flips a sign n times, in one call. `wait_for_call` needs the GIL while that runs.
WITH_A_LONG_CALL = """
import os, signal, sys, threading, time
import numpy, sard
session = sard.InferenceSession(sys.argv[1], threads=2)
def negate(times=2**62):
    return session.run(None, {"times": times, "x": numpy.ones(1, "float32")})[0].item()
def wait_for_call():
    while not session.model._handle.is_busy():
        time.sleep(0.01)
"""


@pytest.fixture(scope="module")
def loop(tmp_path_factory):
    def scalar(name, type):
        return helper.make_tensor_value_info(name, type, [])

    body = helper.make_graph(
        [helper.make_node("Neg", ["a"], ["b"]), helper.make_node("Identity", ["on"], ["still"])],
        "body",
        [scalar("step", TensorProto.INT64), scalar("on", TensorProto.BOOL), floats("a")],
        [scalar("still", TensorProto.BOOL), floats("b")],
    )
    node = helper.make_node("Loop", ["times", "", "x"], ["y"], body=body)
    model = make_model([node], [scalar("times", TensorProto.INT64), floats("x")], [floats("y")])
    path = tmp_path_factory.mktemp("processes") / "loop.onnx"
    path.write_bytes(model.SerializeToString())
    return path


def test_ctrl_c_ends_a_long_call_while_other_threads_run(loop):
    program = """
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Thread(target=lambda: (wait_for_call(), os.kill(os.getpid(), signal.SIGINT))).start()
try:
    negate()
except KeyboardInterrupt:
    print(negate(3))
"""
    assert run_python(WITH_A_LONG_CALL + program, loop, timeout=60) == "-1.0\n"


def test_a_child_may_use_what_another_thread_was_using_at_the_fork(loop):
    program = """
threading.Thread(target=negate, daemon=True).start()
wait_for_call()
if os.fork() == 0:
    print(negate(3))
    sys.exit()
print(os.wait()[1], negate(4))
"""
    assert run_python(WITH_A_LONG_CALL + program, loop, timeout=60) == "-1.0\n0 1.0\n"


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_warm_pipeline_serves_a_pool_of_processes(method):
    program = """
import multiprocessing, sys
import numpy, sard
embed = sard.pipeline("feature-extraction", sys.argv[1], threads=2)
batches = [[f"the fox {i} {j}" for j in range(50)] for i in range(4)]
expected = list(map(embed, batches))
def inherited(batch):
    return embed(batch)
with multiprocessing.get_context(sys.argv[2]).Pool(2) as pool:
    results = pool.map(inherited if sys.argv[2] == "fork" else embed, batches)
print(numpy.array_equal(results, expected))
"""
    assert run_python(program, EMBEDDER, method, timeout=60) == "True\n"


def test_a_stream_that_is_left_stops_and_lets_the_program_end():
    program = """
import sys, threading, sard
write = sard.pipeline("text2text-generation", sys.argv[1], num_beams=1, do_sample=True, seed=1)
endless = {"min_new_tokens": 8000, "max_new_tokens": 8000, "temperature": 9.0}
for piece in write.stream("a", **endless):
    break
for thread in set(threading.enumerate()) - {threading.current_thread()}:
    thread.join()
unfinished = write.stream("a", **endless)
print(next(unfinished) == piece)
"""
    assert run_python(program, GENERATORS / "t5-lm", timeout=60) == "True\n"


def test_threads_share_a_pipeline():
    embed = sard.pipeline("feature-extraction", EMBEDDER)
    batches = [[f"{text} {i}" for text in TEXTS * 10] for i in range(40)]
    with ThreadPoolExecutor(4) as pool:
        assert np.array_equal(list(pool.map(embed, batches)), list(map(embed, batches)))


def test_a_pickle_keeps_the_options_and_outlasts_a_change_of_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(MODELS)
    classify = sard.pipeline(model="bert-classifier", precision="int16", threads=1, top_k=2)
    tokenizer = sard.Tokenizer("bert-classifier")
    tokenizer.padding_side = "left"
    data = pickle.dumps((classify, tokenizer))
    monkeypatch.chdir(tmp_path)
    classify_again, tokenizer_again = pickle.loads(data)
    assert len(data) < 2000 and classify_again.model.threads == 1
    assert classify_again(TEXTS) == classify(TEXTS)
    assert tokenizer_again(TEXTS, padding=True) == tokenizer(TEXTS, padding=True)


def test_a_pickle_carries_a_model_that_has_no_path():
    class InMemory:
        def save_pretrained(self, folder):
            shutil.copytree(EMBEDDER, folder, dirs_exist_ok=True)

    expected = sard.pipeline("feature-extraction", EMBEDDER)(TEXTS)
    for source in InMemory(), io.BytesIO(sard.save(sard.load(EMBEDDER))):
        data = pickle.dumps(sard.pipeline("feature-extraction", source))
        assert np.array_equal(pickle.loads(data)(TEXTS), expected)


def test_sessions_and_errors_are_pickled(loop):
    session = pickle.loads(pickle.dumps(sard.InferenceSession(loop)))
    assert session.run(None, {"times": 1, "x": [2]})[0].tolist() == [-2]
    with pytest.raises(sard.NotFoundError) as caught:
        sard.load(MODELS / "absent")
    error = pickle.loads(pickle.dumps(caught.value))
    assert (type(error), str(error)) == (sard.NotFoundError, str(caught.value))


def test_a_worker_adds_a_column_to_a_batch():
    batch = {"text": np.array(TEXTS, object), "ask": np.array(["Who?"] * 3, object)}
    embed = sard.pipeline("feature-extraction", EMBEDDER)
    assert np.array_equal(sard.ray.Worker(embed)(batch)["output"], embed(TEXTS))
    worker = sard.ray.Worker("question-answering", MODELS / "bert-qa", column=["ask", "text"])
    answered = worker(batch)
    assert answered.keys() == {"text", "ask", "output"}
    assert answered["output"].tolist() == [[worker.pipeline("Who?", text)] for text in TEXTS]


def test_importing_needs_nothing_but_numpy():
    program = """
import sys, numpy
before = {name.split(".")[0] for name in sys.modules}
import sard, sard.ray
print({name.split(".")[0] for name in sys.modules} - before - sys.stdlib_module_names)
"""
    assert run_python(program) == "{'sard'}\n"
