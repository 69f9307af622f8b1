"""sard generate on tiny models, against what transformers' generate() gave."""

import collections
import itertools
import math

import pytest
from support.common import sard, sard_error, sard_json
from support.generating import GENERATORS, WRITERS, generated, setting_flags
from support.library import Model
from support.models import edit_json, edited_copy, export

GPT2, BART = GENERATORS / "gpt2-lm", GENERATORS / "bart-lm"


def assert_generates_as(name, model, cases=slice(None)):
    answers = generated(name)
    for case in answers["cases"][cases]:
        ids, pieces = model.generate(answers["prompts"], **case["settings"])
        assert ids == case["ids"], case["settings"]
        assert ["".join(piece.decode() for piece in row) for row in pieces] == case["texts"]


@pytest.mark.parametrize("form", ["checkpoint", "m.onnx", "folder"])
@pytest.mark.parametrize("name", WRITERS)
def test_the_grid_of_settings_in_batches(name, form, tmp_path):
    source = GENERATORS / name
    if form != "checkpoint":
        sard("export", source, source := tmp_path / form)
    assert_generates_as(name, Model(source))


@pytest.mark.parametrize("name", WRITERS)
def test_the_grid_of_settings_one_prompt_at_a_time(name):
    model, answers = Model(GENERATORS / name), generated(name)
    for case in answers["cases"]:
        alone = [model.generate([text], **case["settings"])[0][0] for text in answers["prompts"]]
        assert alone == case["ids"], case["settings"]


@pytest.mark.parametrize("name", WRITERS)
def test_the_fixtures_finish_at_different_steps(name):
    for beams in 1, 4:
        cases = [
            case for case in generated(name)["cases"] if case["settings"]["num_beams"] == beams
        ]
        assert any(len(set(map(len, case["ids"]))) >= 3 for case in cases)


@pytest.mark.parametrize("opset", [12, 23])
@pytest.mark.parametrize("name", WRITERS)
def test_other_opsets_on_two_threads(name, opset, tmp_path):
    path = export(GENERATORS / name, tmp_path / "m.onnx", "--opset", opset)
    assert_generates_as(name, Model(path, threads=2), slice(0, 4))


@pytest.mark.parametrize("inputs", ["input_ids", "input_ids,attention_mask"])
def test_a_decoder_without_a_cache(inputs, tmp_path):
    path = export(GPT2, tmp_path / "m.onnx", "--inputs", inputs)
    assert_generates_as("gpt2-lm", Model(path), slice(0, 4))


def test_the_command_prints_text_or_ids():
    answers = generated("flan-lm")
    case = answers["cases"][1]
    call = ["generate", GENERATORS / "flan-lm", *answers["prompts"], "--max-new-tokens", 14]
    call += ["--num-beams", 3]
    expected = zip(case["texts"], case["ids"], strict=True)
    assert sard_json(*call) == [{"text": text, "ids": ids} for text, ids in expected]
    assert sard(*call).stdout.splitlines() == case["texts"]


# ---- Sampling


@pytest.mark.parametrize("name", ["gpt2-lm", "flan-lm"])
def test_samples_follow_the_filtered_distribution(name):
    model, answers, draws = Model(GENERATORS / name), generated(name), 1500
    for case in answers["sampling"]:
        counts = collections.Counter(
            str(model.generate(answers["prompts"][:1], seed=seed, **case["settings"])[0][0][0])
            for seed in range(draws)
        )
        assert counts.keys() <= case["shares"].keys()
        for token, share in case["shares"].items():
            assert abs(counts[token] - draws * share) <= 4 * math.sqrt(draws * share * (1 - share))


def test_a_seed_gives_each_row_its_solo_sample():
    model, prompts = Model(GPT2), generated("gpt2-lm")["prompts"]
    settings = {"do_sample": True, "max_new_tokens": 10}
    together, _ = model.generate(prompts, seed=7, **settings)
    assert together == [model.generate([text], seed=7, **settings)[0][0] for text in prompts]
    assert together != model.generate(prompts, seed=8, **settings)[0]


@pytest.mark.parametrize("flag, value", [("--temperature", 0.5), ("--top-k", 3), ("--top-p", 0.5)])
def test_a_sampling_flag_is_never_ignored(flag, value):
    assert "do_sample" in sard_error("generate", GPT2, "a", flag, value, status=2)


# ---- Drafting


@pytest.mark.parametrize("form", ["checkpoint", "folder"])
@pytest.mark.parametrize("name", WRITERS)
def test_drafting_gives_transformers_tokens(name, form, tmp_path):
    source, answers = GENERATORS / name, generated(name)
    if form != "checkpoint":
        sard("export", source, source := tmp_path / form)
    model = Model(source)
    for count, case in zip(itertools.cycle([1, 3, 8]), answers["cases"]):
        settings = case["settings"] | {"draft_tokens": count}
        alone = [model.generate([text], **settings)[0][0] for text in answers["prompts"]]
        assert alone == model.generate(answers["prompts"], **settings)[0] == case["ids"], settings


@pytest.mark.parametrize("precision", ["float32", "int16", "int8"])
@pytest.mark.parametrize("name", ["gpt2-lm", "flan-lm"])
def test_drafting_changes_no_sample(name, precision):
    model = Model(GENERATORS / name, precision=precision, threads=2)
    for seed, text in enumerate(generated(name)["prompts"]):
        settings = {"do_sample": True, "seed": seed, "max_new_tokens": 20, "min_new_tokens": 20}
        drafted = model.generate([text], draft_tokens=5, **settings)
        assert drafted == model.generate([text], draft_tokens=0, **settings)


@pytest.mark.parametrize("name", WRITERS)
def test_most_guesses_are_right(name):
    """Six steps on the drafts and one to check them would make seven tokens; a miss costs more."""

    def steps(count):
        flags = "--max-new-tokens", 40, "--min-new-tokens", 40, "--draft-tokens", count
        flags += "--do-sample", "--seed", 1, "--threads", 1, "--rounds", 1, "--profile"
        [report] = sard_json("bench", GENERATORS / name, *"abcdefghijkl", "--one-at-a-time", *flags)
        return next(row["calls"] for row in report["profile"] if row["operator"] == "Attention")

    assert steps(0) < steps(6) < 1.5 * steps(0)


# ---- Streaming


@pytest.mark.parametrize("character", ["é", "€", "😀"])
def test_a_character_that_spans_tokens_or_is_cut(character, tmp_path):
    """A copy that scores by position alone spells the character, one byte a token."""
    ids = sard_json("tokenize", GPT2, character)[0]["ids"]
    assert len(ids) == len(character.encode())

    def spell(weights):
        weights = {name: array * ("ln_f.weight" in name) for name, array in weights.items()}
        weights["lm_head.weight"] = weights["transformer.wte.weight"].copy()
        for position, token in enumerate(ids * 2):
            weights["transformer.wpe.weight"][position, position % len(ids)] = 1
            weights["lm_head.weight"][token, position % len(ids)] = 1
        return weights

    model = Model(edited_copy("gpt2-lm", tmp_path, spell, GENERATORS))
    for count, beams in itertools.product(range(1, 2 * len(ids) + 1), (1, 2)):
        [written], [pieces] = model.generate(["a"], max_new_tokens=count, num_beams=beams)
        assert written == (ids * 2)[:count]
        expected = (character * 2).encode()[:count].decode(errors="replace")
        assert "".join(piece.decode() for piece in pieces) == expected
        if beams == 1:
            assert [piece.decode() for piece in pieces if piece] == list(expected)


# ---- Limits and settings


def test_an_empty_prompt_starts_from_the_first_token():
    empty, marked = sard_json("generate", GPT2, "", "<s>")
    assert empty == marked and empty["ids"]
    assert "no tokens" in sard_error("generate", GPT2, "", "--set", "bos_token_id=null")
    assert sard_json("generate", BART, "")[0]["ids"]


def test_the_position_limit():
    def call(length, *flags):
        return "generate", GPT2, "~" * length, "--set", "eos_token_id=null", *flags

    assert len(sard_json(*call(40))[0]["ids"]) == 8
    assert len(sard_json(*call(40, "--max-new-tokens", 9))[0]["ids"]) == 9
    assert "limit of 48" in sard_error(*call(40, "--max-new-tokens", 10))
    assert "limit is 48" in sard_error(*call(48))
    assert "max_new_tokens" in sard_error(*call(10, "--max-length", 10))
    assert "limit of 48" in sard_error("generate", BART, "a", "--max-new-tokens", 49)


def test_a_long_source_is_cut_to_the_position_table():
    long, cut = sard_json("generate", BART, "~" * 100, "~" * 46)
    assert long["ids"] == cut["ids"]


@pytest.mark.parametrize(
    "name, value", [("bad_words_ids", [[5]]), ("typical_p", 0.5), ("a_future_setting", 3)]
)
def test_a_checkpoints_setting_that_sard_lacks_is_refused(name, value, tmp_path):
    model = edited_copy("gpt2-lm", tmp_path, parent=GENERATORS)
    edit_json(model / "generation_config.json", **{name: value})
    for source in model, export(model, tmp_path / "m.onnx"):
        assert name in sard_error("generate", source, "a")
        lifted = sard_json("generate", source, "a", *setting_flags({name: None}))
        assert lifted == sard_json("generate", GPT2, "a")


@pytest.mark.parametrize("kept_in", ["generation_config.json", "config.json", "an exported folder"])
def test_defaults_come_from_the_model(kept_in, tmp_path):
    answers = generated("bart-lm")
    case = next(
        case for case in answers["cases"][::-1] if "forced_bos_token_id" in case["settings"]
    )
    model = edited_copy("bart-lm", tmp_path, parent=GENERATORS)
    if kept_in == "config.json":
        (model / "generation_config.json").unlink()
    elif kept_in == "an exported folder":
        sard("export", model, model := tmp_path / "out")
        kept_in = "generation_config.json"
    edit_json(model / kept_in, **case["settings"])
    assert Model(model).generate(answers["prompts"])[0] == case["ids"]


def test_a_model_that_cannot_generate(tmp_path):
    path = export(GENERATORS / "gpt2-classifier", tmp_path / "m.onnx")
    assert "text-classification" in sard_error("generate", path, "a")
    assert "decoder" in sard_error("generate", GENERATORS / "t5-encoder", "a")
