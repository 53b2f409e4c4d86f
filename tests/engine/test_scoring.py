"""The scorer's fast paths against transformers' plain forward pass."""

import numpy as np
import pytest
import torch
import transformers
from helpers import FLAN, GPT2, SMOLLM2, pretrained
from hypothesis import given
from hypothesis import strategies as st

from icl_bench import load_scorer
from icl_bench.engine.models.local_model import LocalModel
from icl_bench.engine.models.tokenizer import Request
from icl_bench.engine.scoring.cache import ScoreCache, keys_of, without_keeping_scores
from icl_bench.engine.scoring.local_backend import LocalBackend
from icl_bench.engine.scoring.packed import Walk, score_packed
from icl_bench.engine.scoring.packed_generation import generate_packed
from icl_bench.engine.scoring.packing_check import score_plain
from icl_bench.engine.scoring.padded import generate_greedily
from icl_bench.engine.scoring.scorer import Scorer
from icl_bench.errors import ContextOverflow, InputError, NonFinite

SHOTS = "".join(
    f"Review: {text}\nSentiment: {word}\n\n"
    for text, word in [
        ("A dull, shapeless film that goes on far too long.", "negative"),
        ("Warm and funny.", "positive"),
    ]
    * 3
)
QUERIES = ["", "It works.", "It works, but only just.", "Nobody should sit through the second half of it."]
PROMPTS = [f"{SHOTS}Review: {text}\nSentiment:" for text in QUERIES] + ["Something else entirely:", "Why"]
LABELS = [" ok", " very good", " very bad", " extraordinarily unwatchable"]
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"))]


@torch.no_grad()
def reference(name, prompts, labels):
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)

    def score(prompt, label):
        start, ids = len(tokenizer(prompt).input_ids), tokenizer(prompt + label).input_ids
        logprobs = model(torch.tensor([ids]), logits_to_keep=len(ids) - start + 1).logits[0].log_softmax(-1)
        return sum(logprobs[place, token].item() for place, token in enumerate(ids[start:]))

    return np.array([[score(prompt, label) for label in labels] for prompt in prompts])


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", [GPT2, SMOLLM2])
def test_real_models_are_packed_and_match_a_plain_pass(name, device):
    scorer = load_scorer(pretrained(name), device=device)
    assert scorer.path == "packed"
    np.testing.assert_allclose(scorer.logprobs(PROMPTS[2:], LABELS), reference(name, PROMPTS[2:], LABELS), atol=1e-3)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("kind", "path"),
    [
        ("opt", "packed"),
        ("llama", "packed"),
        ("gptj", None),
        ("mistral", "packed"),
        ("gemma2", "packed"),
        ("gemma3_text", "packed"),
        ("bloom", "padded"),
    ],
)
def test_other_architectures_match_a_plain_pass_at_any_batch_size(tiny, kind, path, device):
    scorer, expected = load_scorer(tiny(kind), device=device), reference(tiny(kind), PROMPTS, LABELS)
    assert path in (scorer.path, None)  # whether GPT-J can be packed depends on the release of transformers
    for scorer.budget.tokens in (7, 64, 4096):
        np.testing.assert_allclose(scorer.logprobs(PROMPTS, LABELS), expected, atol=1e-3)


@pytest.fixture(scope="module")
def llama(tiny):
    return load_scorer(tiny("llama"), device="cpu")


TOKENS = st.lists(st.integers(0, 2), min_size=1, max_size=9)


@given(st.lists(TOKENS, min_size=1, max_size=6), st.lists(TOKENS, min_size=1, max_size=3), st.integers(1, 40))
def test_any_tree_scores_as_its_sequences_do(llama, prompts, labels, budget):
    requests = [Request(prompt, labels) for prompt in prompts]
    with torch.inference_mode():
        np.testing.assert_allclose(
            score_packed(llama.model, requests, budget), score_plain(llama.model, requests), atol=1e-3
        )


def test_flan_t5_matches_its_own_loss_and_its_own_generate():
    scorer = load_scorer(pretrained(FLAN), device="cpu")
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(FLAN, dtype=torch.float32)
    tokenizer, scores, answers = (
        scorer.tokens.tokenizer,
        scorer.logprobs(PROMPTS[2:], LABELS),
        scorer.generate(PROMPTS[2:]),
    )
    for row, prompt in enumerate(PROMPTS[2:]):
        inputs = tokenizer(prompt, return_tensors="pt")
        assert answers[row] == tokenizer.decode(model.generate(**inputs, max_new_tokens=4)[0], skip_special_tokens=True)
        for column, label in enumerate(LABELS):
            ids = tokenizer(label.strip(), add_special_tokens=False, return_tensors="pt").input_ids
            assert scores[row, column] == pytest.approx(
                -model(**inputs, labels=ids).loss.item() * ids.numel(), abs=1e-3
            )


def test_packing_works_under_accelerates_dispatch(tiny, tmp_path):
    """Layers on disk stand in for layers on other GPUs: both go through accelerate's hooks."""
    from accelerate import disk_offload

    scorer = load_scorer(tiny("llama"), device="cpu")
    spread = Scorer(disk_offload(scorer.model, tmp_path, execution_device="cpu"), scorer.tokens)
    assert spread.path == "packed"
    np.testing.assert_allclose(spread.logprobs(PROMPTS, LABELS), reference(tiny("llama"), PROMPTS, LABELS), atol=1e-3)


def test_a_decoder_generates_the_same_alone_and_beside_longer_prompts(tiny):
    scorer = load_scorer(tiny("gpt2"))
    assert scorer.generate(PROMPTS) == [scorer.generate([prompt])[0] for prompt in PROMPTS]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("kind", [SMOLLM2, "gpt2", "opt", "mistral", "gemma2", "gemma3_text"])
def test_generation_over_shared_prefixes_gives_the_answers_of_generate(tiny, kind, device):
    scorer = load_scorer(pretrained(kind) if "/" in kind else tiny(kind), device=device)
    prompts = scorer.tokens.encode(PROMPTS[1:3] if "/" in kind else [*PROMPTS, PROMPTS[1], SHOTS])
    with torch.inference_mode():
        expected = generate_greedily(scorer.model, scorer.tokens, prompts, 5, 4096)
    scorer.model.generate = None
    for scorer.budget.tokens in (1024,) if "/" in kind else (7, 1024):
        assert scorer.complete(prompts, 5) == expected


@given(st.lists(TOKENS, min_size=1, max_size=6), st.integers(1, 4), st.integers(1, 40), st.integers(0, 3))
def test_any_tree_generates_as_its_sequences_do_and_stops_at_an_end(llama, prompts, length, budget, end):
    def plain(prompt):
        for _ in range(length):
            prompt = [*prompt, llama.model(torch.tensor([prompt])).logits[0, -1].argmax().item()]
        return prompt[-length:]

    with torch.inference_mode():
        whole = list(map(plain, prompts))
        ends = whole[0][end : end + 1]
        expected = [ids[: ids.index(ends[0]) + 1] if set(ends) & set(ids) else ids for ids in whole]
        assert generate_packed(llama.model, prompts, length, ends, budget) == expected


def test_a_window_that_no_layer_names_is_left_to_padded_batches(tiny, monkeypatch):
    scorer = load_scorer(tiny("mistral"))
    answers, attend = scorer.generate(PROMPTS), Walk.attend
    monkeypatch.setattr(Walk, "attend", lambda *given: attend(*given[:5]))
    np.testing.assert_allclose(scorer.logprobs(PROMPTS, LABELS), reference(tiny("mistral"), PROMPTS, LABELS), atol=1e-3)
    assert scorer.generate(PROMPTS) == answers


@pytest.mark.parametrize("kind", ["llama", "bloom", "t5"])
def test_labels_do_not_tie_in_half_precision(tiny, kind):
    scorer = load_scorer(tiny(kind), dtype="bfloat16", device="cpu")
    first, second = (label[0] for label in scorer.tokens.requests(["a"], [" good", " bad"])[0].labels)
    head = scorer.model.get_output_embeddings().weight
    head[second] = head[first]
    head[second, head[first].abs().argmin()] += 2**-12  # far less than a rounded logit can show
    scores = scorer.logprobs(PROMPTS, [" good", " bad"])
    assert (scores[:, 0] != scores[:, 1]).all() and np.abs(np.diff(scores)).max() < 0.01


def test_tf32_keeps_float32_weights_and_is_on_only_where_it_is_named(tiny):
    assert (
        load_scorer(tiny("gpt2"), dtype="tf32").model.dtype == torch.float32 and torch.backends.cuda.matmul.allow_tf32
    )
    load_scorer(tiny("gpt2"))
    assert not torch.backends.cuda.matmul.allow_tf32


@pytest.mark.parametrize("kind", ["llama", "bloom"])
def test_each_context_can_have_a_text_of_its_own(tiny, kind, tmp_path):
    pairs = [(SHOTS + "Review:", " It works."), (SHOTS, "Review: No."), ("Why", " not now")]
    backend = LocalBackend(LocalModel(tiny(kind)).resolve(), tmp_path)
    texts, wholes = ([backend.tokens.encode(["".join(pair[start:])])[0] for pair in pairs] for start in (1, 0))
    requests = [Request(whole[: -len(text)], [text]) for text, whole in zip(texts, wholes, strict=True)]
    expected = score_plain(backend.weights, requests)
    np.testing.assert_allclose(backend.text_logprobs(pairs).values, expected, atol=1e-3)
    np.testing.assert_allclose(backend.text_logprobs(pairs[::-1]).values, expected[::-1], atol=1e-3)
    assert backend.computed == 3


def test_a_trailing_space_belongs_to_the_label(llama):
    np.testing.assert_allclose(
        llama.logprobs(["Answer: "], ["Yes", "No"]), llama.logprobs(["Answer:"], [" Yes", " No"])
    )


def test_an_empty_prompt_and_a_label_that_merges_with_the_prompt_are_scored(llama):
    assert (llama.logprobs(["", "Ans"], ["wer"]) < 0).all()


def test_labels_that_the_model_cannot_spell_are_refused(tiny):
    with pytest.raises(InputError, match="can't spell"):
        load_scorer(tiny("t5")).logprobs(["a"], ["好", "坏"])


def test_a_prompt_beyond_the_context_is_refused(tiny):
    with pytest.raises(ContextOverflow, match="holds 16"):
        load_scorer(tiny("gpt2"), context=16).logprobs(PROMPTS, LABELS)


def test_the_batch_shrinks_when_memory_runs_out(tiny):
    scorer = load_scorer(tiny("gpt2"), batch_tokens=256)
    expected = scorer.logprobs(PROMPTS, LABELS)

    def limit(module, args):
        if args[0].numel() > 40:
            raise torch.OutOfMemoryError

    scorer.model.get_input_embeddings().register_forward_pre_hook(limit)
    np.testing.assert_allclose(scorer.logprobs(PROMPTS, LABELS), expected, atol=1e-4)
    assert scorer.budget.tokens == 32


def test_a_non_finite_score_is_an_error(tiny):
    scorer = load_scorer(tiny("gpt2"))
    scorer.model.transformer.ln_f.weight[0] = torch.nan
    with pytest.raises(NonFinite):
        scorer.logprobs(PROMPTS, LABELS)
    with pytest.raises(NonFinite):
        scorer.generate(PROMPTS)


def test_a_half_precision_checkpoint_loads_in_float32(tiny, tmp_path):
    transformers.AutoModelForCausalLM.from_pretrained(tiny("opt")).half().save_pretrained(tmp_path)
    transformers.AutoTokenizer.from_pretrained(tiny("opt")).save_pretrained(tmp_path)
    assert load_scorer(tmp_path).model.dtype == torch.float32


def test_t5_is_refused_in_float16(tiny):
    with pytest.raises(InputError, match="overflows in float16"):
        load_scorer(tiny("t5"), dtype="float16")


def test_smollm2_runs_with_quantised_layers():
    import bitsandbytes

    scorer = load_scorer(pretrained(SMOLLM2), quantization="nf4")
    linear = [part for part in scorer.model.model.layers.modules() if isinstance(part, torch.nn.Linear)]
    assert linear and all(isinstance(part, bitsandbytes.nn.Linear4bit) for part in linear)
    assert {(part.weight.dtype, part.weight.quant_type) for part in linear} == {(torch.uint8, "nf4")}
    assert scorer.logprobs(["The capital of France is"], [" Paris", " banana"]).argmax() == 0


def test_the_cache_keeps_whole_records_and_passes_over_a_torn_one(tmp_path):
    keys = keys_of(["a", "b", "c"])
    ScoreCache(tmp_path, 2).put(keys, np.arange(6).reshape(3, 2))
    [shard] = tmp_path.iterdir()
    shard.write_bytes(shard.read_bytes()[:-5])
    (cache := ScoreCache(tmp_path, 2)).refresh()
    np.testing.assert_array_equal(cache.get(keys), [[0, 1], [2, 3], [np.nan, np.nan]])


def test_scores_that_are_not_kept_leave_neither_file_nor_row(tmp_path):
    (cache := ScoreCache(tmp_path, 1)).put(keys_of(["a"]), [[1]])
    with without_keeping_scores():
        assert cache.fetch(["a", "b"], lambda missing: [[2]]).tolist() == [[1], [2]]
    (other := ScoreCache(tmp_path, 1)).refresh()
    for reader in (cache, other):
        np.testing.assert_array_equal(reader.get(keys_of(["a", "b"])), [[1], [np.nan]])
