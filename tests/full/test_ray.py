"""Pipelines as workers of Ray Data, on a local cluster."""

import json
from pathlib import Path

import numpy as np
import pytest
import sard
from support.cluster import run_on_cluster
from support.common import ROOT
from support.models import MODELS

TEXTS = Path("/usr/share/games/fortunes/people").read_text().split("\n%\n")[:300]

# One cluster serves all the tests, since starting it takes longer than they do.
PROGRAM = """
import json, os, runpy, sys, time
import pyarrow, pyarrow.parquet, sard, sard.ray
example, tagger = sys.argv[1:]
texts = json.load(open("texts.json"))
table = pyarrow.table({"id": range(len(texts)), "text": texts})
os.mkdir("texts")
for start in range(0, len(texts), 50):
    pyarrow.parquet.write_table(table[start : start + 50], f"texts/{start}.parquet")
sys.argv = [example, "minilm.onnx", "texts", "embedded"]
runpy.run_path(example)
found = {"embedded": pyarrow.parquet.read_table("embedded").sort_by("id").to_pylist()}

class Watched(sard.ray.Worker):
    def __call__(self, batch):
        open(f"worker-{os.getpid()}", "w").close()
        while sum(name.startswith("worker-") for name in os.listdir()) < 2:
            time.sleep(0.1)  # so that one cannot do it all
        model = self.pipeline.model
        state = f"{os.getpid()} {id(model._handle)} {model.threads}"
        return super().__call__(batch) | {"worker": [state] * len(batch["id"])}

tag = sard.pipeline("ner", tagger, aggregation_strategy="simple")
ray.data.DataContext.get_current().wait_for_min_actors_s = 300
rows = ray.data.from_arrow([table[start : start + 10] for start in range(0, 200, 10)]).map_batches(
    Watched, fn_constructor_args=[tag], compute=ray.data.ActorPoolStrategy(size=2), num_cpus=1
)
found["tagged"] = sorted(rows.take_all(), key=lambda row: row["id"])

@ray.remote
def use(pipeline):
    pipeline.model.uses = getattr(pipeline.model, "uses", 0) + 1
    return os.getpid(), pipeline.model.threads, pipeline.model.uses

found["tasks"] = [ray.get(use.options(num_cpus=cpus).remote(tag)) for cpus in [3] * 4 + [0.5]]
json.dump(found, open("found.json", "w"), default=lambda value: value.tolist())
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("ray")


@pytest.fixture(scope="module")
def found(folder):
    sard.export("sentence-transformers/all-MiniLM-L6-v2", folder / "minilm.onnx")
    (folder / "texts.json").write_text(json.dumps(TEXTS))
    example = ROOT / "examples" / "embed_parquet.py"
    run_on_cluster(PROGRAM, example, MODELS / "bert-tagger", cwd=folder)
    return json.loads((folder / "found.json").read_text())


def test_the_example_writes_the_rows_of_a_single_process(found, folder):
    embed = sard.pipeline("feature-extraction", folder / "minilm.onnx", truncation=True)
    assert [row["text"] for row in found["embedded"]] == TEXTS
    assert np.array_equal([row["embedding"] for row in found["embedded"]], embed(TEXTS))


def test_results_that_are_lists_make_a_column(found):
    tag = sard.pipeline("ner", MODELS / "bert-tagger", aggregation_strategy="simple")
    assert [row["output"] for row in found["tagged"]] == tag(TEXTS[:200])


def test_two_workers_each_load_once_and_use_their_one_cpu(found):
    states = [state.split() for state in {row["worker"] for row in found["tagged"]}]
    assert len({process for process, _, _ in states}) == len(states) == 2
    assert {threads for _, _, threads in states} == {"1"}


def test_tasks_use_the_cpus_they_were_given_and_keep_their_model(found):
    assert [threads for _, threads, _ in found["tasks"]] == [3, 3, 3, 3, 1]
    for index, (process, threads, uses) in enumerate(found["tasks"]):
        assert uses == sum(task[:2] == [process, threads] for task in found["tasks"][: index + 1])
    assert max(uses for _, _, uses in found["tasks"]) > 1
