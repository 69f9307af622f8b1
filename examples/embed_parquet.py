"""Adds a column of embeddings to a Parquet data set, on a Ray cluster or else on this machine.

python embed_parquet.py sentence-transformers/all-MiniLM-L6-v2 texts/ embedded/ --workers 8
"""

import argparse

import ray
import sard.ray

parser = argparse.ArgumentParser(description="Embeds a column of a Parquet data set.")
parser.add_argument("model", help="a hub name, or a path that every machine has")
parser.add_argument("source", help="a Parquet file or folder")
parser.add_argument("output", help="a new folder")
parser.add_argument("--column", default="text")
parser.add_argument("--workers", type=int, default=2)
parser.add_argument("--cpus", type=int, default=1, help="for each worker; leave Ray some to read")
arguments = parser.parse_args()

embedded = ray.data.read_parquet(arguments.source).map_batches(
    sard.ray.Worker,
    fn_constructor_args=["feature-extraction", arguments.model],
    fn_constructor_kwargs={"column": arguments.column, "output": "embedding"},
    compute=ray.data.ActorPoolStrategy(size=arguments.workers),
    num_cpus=arguments.cpus,
    batch_size=1024,
)
embedded.write_parquet(arguments.output, mode=ray.data.SaveMode.ERROR)
