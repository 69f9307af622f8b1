"""Real models as other tools export them, made on demand and kept under $SARD_TEST_CACHE."""

import os
import subprocess
import sys
from pathlib import Path

from support.common import SST2
from support.environments import python_of

CACHE = Path(os.environ.get("SARD_TEST_CACHE", Path.home() / ".cache" / "sard-tests")) / "foreign"

MODELS = {
    "minilm": ("sentence-transformers/all-MiniLM-L6-v2", "feature-extraction"),
    "sst2": (SST2, "text-classification"),
    "ner": ("dslim/bert-base-NER", "token-classification"),
    "roberta": ("FacebookAI/roberta-base", "feature-extraction"),
    "xlmr": ("FacebookAI/xlm-roberta-base", "feature-extraction"),
    "mpnet": ("sentence-transformers/all-mpnet-base-v2", "feature-extraction"),
    "gpt2": ("openai-community/gpt2", "text-generation-with-past"),
    "t5": ("google-t5/t5-small", "text2text-generation-with-past"),
    "bart": ("facebook/bart-base", "text2text-generation-with-past"),
    "xenova": ("Xenova/all-MiniLM-L6-v2", "feature-extraction"),
    "odd": (CACHE / "odd-widths", "feature-extraction"),  # bench/shapes.py makes it
    "18": ("timm/resnet18.a1_in1k", "image-classification"),
    "50": ("timm/resnet50.a1_in1k", "image-classification"),
}


def foreign(recipe, model):
    """The folder that a recipe of exporters.py makes of one of MODELS."""
    folder = CACHE / f"{recipe}-{model}"
    if not folder.exists():
        python = python_of("optimum") if recipe.startswith("optimum") else sys.executable
        script = Path(__file__).with_name("exporters.py")
        subprocess.run([python, script, recipe, *MODELS[model], folder], check=True)
    return folder
