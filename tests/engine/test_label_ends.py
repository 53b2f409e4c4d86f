"""A label that begins with another can win: on every scorer, and after tuning."""

import numpy as np
import pytest
import torch
from helpers import TESTS
from hydra import compose, initialize_config_dir
from hypothesis import given
from hypothesis import strategies as st
from omegaconf import OmegaConf

from icl_bench.data.dataset import Dataset
from icl_bench.engine.label_ends import may_nest, nesting, with_ends
from icl_bench.engine.model_cache import ModelCache
from icl_bench.engine.models.local_model import LocalModel
from icl_bench.engine.remote import top_tokens
from icl_bench.methods.prompting.calibration import normalised
from icl_bench.sweep.command import CONF
from icl_bench.sweep.planning.components import component
from icl_bench.sweep.planning.spec import Corpora

DATA = f"dataset=file dataset.path={TESTS / 'inputs/classes/prefix-labels.csv'}"
LABELS = st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=3), min_size=1, max_size=6, unique_by=tuple)


def step(stem):
    return normalised(np.random.default_rng([len(stem), *stem]).normal(size=4))


def logprob(tokens):
    return sum(step(tokens[:at])[token] for at, token in enumerate(tokens))


def by_counting(labels):
    """Every text of three tokens belongs to the longest label that it begins with."""
    found = np.zeros(len(labels))
    for text in map(list, np.ndindex(4, 4, 4)):
        if starts := [label for label in labels if text[: len(label)] == label]:
            found[labels.index(max(starts, key=len))] += np.exp(logprob(text))
    return np.log(found)


@given(LABELS)
def test_a_label_has_the_probability_of_the_texts_that_begin_with_it_and_with_no_longer_one(labels):
    assert with_ends(np.array(list(map(logprob, labels))), nesting(labels)) == pytest.approx(by_counting(labels))


@given(LABELS)
def test_so_it_has_on_a_server_that_lists_its_top_tokens(labels):
    def after(path):
        return dict(zip("0123", step(list(map(int, path))), strict=True))

    scores, bound, _ = top_tokens.label_scores(["".join(map(str, label)) for label in labels], after([]), False, after)
    assert scores == pytest.approx(by_counting(labels)) and not bound


@pytest.mark.parametrize("kind", ["gpt2", "bloom", "t5"])
def test_so_it_has_on_each_local_path_whether_computed_or_cached(tiny, tmp_path, kind):
    words, prompts = [" very", " very good", " bad"], ["It was", "The film was"]
    backend = ModelCache(tmp_path).backend(model := LocalModel(tiny(kind)).resolve())
    good = backend.tokens.requests(prompts, words, "text")[0].labels[1][-1]
    favour = 9.0 * (torch.arange(backend.weights.config.vocab_size) == good)
    backend.weights.get_output_embeddings().register_forward_hook(lambda head, args, logits: logits + favour)
    expected = np.exp(whole := backend.scorer.logprobs(prompts, words, "text"))
    expected[:, 0] -= expected[:, 1]
    assert (whole[:, 0] - np.log(expected[:, 0]) > 1e-3).all()
    for side in (backend, ModelCache(tmp_path).backend(model)):
        assert side.logprobs(prompts, words, "text").values == pytest.approx(np.log(expected), abs=1e-4)
    assert side.computed == 0


@pytest.mark.parametrize(("kind", "method"), [("gpt2", "lora"), ("t5", "instruction_tune")])
def test_tuning_teaches_the_shorter_label_to_end(plan, tiny, out, kind, method):
    [spec] = plan(f"{DATA} model.name={tiny(kind)} method={method} scoring=direct prompt=minimal train_size=20").pending
    answers = sorted(set(map(tuple, spec.method.training(spec.task(Corpora())).make().answers)))
    assert len(answers) == 3 and not nesting(answers)


def test_only_the_runs_that_score_such_labels_get_new_ids(plan, tiny):
    def touched(line):
        [spec] = plan(f"{DATA} model.name={tiny('gpt2')} train_size=20 dev_size=8 {line}").runs.values()
        return "scoring.id_version" in spec.settings

    taught = "method=distill method.student=tfidf"
    lines = ["method=prompting scoring=direct", "method=lora", "method=pdo_u", "method=best_prompt", taught]
    assert all(map(touched, lines))
    assert not any(touched(f"{line} dataset.words=[1,10,late]") for line in lines)  # 10 is one token to GPT-2
    assert not any(map(touched, ["method=prompting scoring=generate", "method=lora scoring=generate", "method=tfidf"]))


def test_no_wording_of_the_papers_datasets_has_such_labels():
    names = [path.stem for path in (CONF / "dataset").glob("[!_]*.yaml") if "_hub" in path.read_text()]
    assert len(names) >= 13
    for name in names:
        with initialize_config_dir(str(CONF), version_base="1.3"):
            config = OmegaConf.to_container(compose(f"dataset/{name}").dataset)
        dataset = component("dataset", config, Dataset)
        wordings = (dataset.wording(style, dataset.classes) for style in dataset.wording_names())
        assert not any(may_nest(wording.label_words) for wording in wordings), name
