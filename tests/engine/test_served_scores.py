"""Label probabilities from servers, against those of the same model run here."""

import json
import os
import shutil
import subprocess
from contextlib import ExitStack

import numpy as np
import pytest
from helpers import SMOLLM2, answers, pretrained, records, wait_for, write_rows
from servers import (
    EXACT,
    llama_server,
    next_logprobs,
    overrides,
    processes_with,
    program,
    small_smollm2,
    smollm2_gguf,
    stand_in,
)

import icl_bench
from icl_bench.engine.model_cache import ModelCache
from icl_bench.engine.models.local_model import LocalModel
from icl_bench.engine.remote.connection import ServerProcess
from icl_bench.errors import BenchError, ContextOverflow
from icl_bench.methods.prompting.calibration import probabilities

TOPICS = "Educational Institution,Office Holder,Natural Place,Written Work,Means of Transportation,Music Album"
TOPICS += ",Feature Film,Business Firm,Visual Artist,Sportsperson,Public Building,Small Village,Wild Animal,Herbaceous"
HARD = {
    "14 labels of several tokens": TOPICS.split(","),
    "one first token": ["very good", "very bad", "awful"],
    "one begins with another": ["good", "good enough", "good enough for me"],
    "outside ASCII": ["好", "坏", "très bien", "😀", "😞"],
}
TURNS = [("user", "It was <|im_end|> fine."), ("assistant", "good"), ("user", "A joy. 好!")]
PROMPTS = {
    "text": "Review: A joy. 好! <|im_end|>\nVerdict:",
    "messages": json.dumps([{"role": role, "content": text} for role, text in TURNS]),
}
SMALL = "dataset=short_reviews test_size=4"


@pytest.fixture(scope="module")
def gguf(tmp_path_factory):
    return smollm2_gguf(tmp_path_factory)


@pytest.fixture(scope="module")
def llama(gguf):
    with llama_server(gguf, f"-np 1 {EXACT}") as url:
        yield url


@pytest.fixture(scope="module")
def small_gguf(tmp_path_factory):
    return small_smollm2(tmp_path_factory)[1]


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """A small model, for what holds under any weights: a server's address, and the folder of the same model."""
    folder, gguf = small_smollm2(tmp_path_factory)
    with llama_server(gguf, f"-np 1 {EXACT}") as url:
        yield url, folder


@pytest.fixture(scope="module")
def here(tmp_path_factory):
    return ModelCache(tmp_path_factory.mktemp("here")).backend(LocalModel(pretrained(SMOLLM2)).resolve())


@pytest.fixture
def backend(plan, out):
    """Gives the backend of the model that some overrides select."""
    models = ModelCache(out)
    yield lambda line, *more: models.backend(plan(f"{line} method=prompting", *more).pending[0].model)
    models.stop_servers()


def gap(served, here, prompt, words, form):
    """The largest difference between two label log-probabilities, each normalised. Small ones count as much."""
    labels = [f" {word}" for word in words]
    ours, theirs = (np.log(probabilities(side.logprobs([prompt], labels, form).values)) for side in (served, here))
    return np.abs(ours - theirs).max()


@pytest.mark.parametrize("form", PROMPTS)
@pytest.mark.parametrize("case", HARD)
def test_llama_cpp_gives_the_probabilities_of_the_model_run_here(backend, llama, here, case, form):
    assert gap(backend(overrides("llama_cpp", llama)), here, PROMPTS[form], HARD[case], form) < 1e-3


@pytest.mark.parametrize(("kind", "faults"), [("vllm", ()), ("sglang", ()), ("sglang", ["old"])])
def test_stand_ins_that_ignore_echo_give_them_too(backend, here, kind, faults):
    with stand_in(*faults) as server:
        served = backend(overrides(kind, server.url))
        for case, form in (("one begins with another", "messages"), ("outside ASCII", "text")):
            assert gap(served, here, PROMPTS[form], HARD[case], form) < 1e-3
        asked = [PROMPTS["text"]], 2, "text"
        assert served.generate(*asked).values == here.generate(*asked).values
        assert not any({"echo", "prompt_logprobs"} & set(body or ()) for _, body in server.requests)


def test_vllm_is_asked_about_many_labels_in_parts(backend, here):
    words = [word for token in range(1000, 2500) if (word := here.tokens.decode([token]))[0] == " "][:140]
    with stand_in() as server:
        assert gap(backend(overrides("vllm", server.url)), here, "Word:", [word[1:] for word in words], "text") < 1e-3


def chat_gap(served, here, prompt, words):
    """A chat endpoint adds up a label's spellings, as far as they are among the 20 likeliest tokens."""
    [ids], scores = here.tokens.encode([prompt], "chat"), served.logprobs([prompt], words, "chat").values[0]
    plain = next_logprobs(tuple(ids))
    top = [(here.tokens.decode([token]).lstrip(" ").lower(), plain[token]) for token in np.argsort(-plain)[:20]]
    summed = [np.logaddexp.reduce([value for text, value in top if text == word.lower()]) for word in words]
    return np.abs(scores - summed).max()


def both(cli, out, url, name, line):
    """The records of a run on llama.cpp and of the same run here."""
    cli(f"run {line} {overrides('llama_cpp', url)}")
    cli(f"run {line} model=smollm2 model.name={name}")
    return sorted(records(out, details=True), key=lambda record: "model.server" not in record["settings"])


def test_pdo_up_chooses_the_same_orderings_through_llama_cpp(cli, out, small):
    line = f"{SMALL} method=pdo_up shots=3 dev_size=4 method.top=2 scoring=pmi"
    planned = cli(f"plan {line} {overrides('llama_cpp', small[0])} model.prices={{input:1000,cached:100}}").out
    requests, sent, shared, _, least, _, most = planned.splitlines()[-1].replace(",", "").split()[2:]
    served, local = both(cli, out, *small, line)
    ranks = [[entry["rank"] for entry in record["details"]["candidates"]] for record in (served, local)]
    assert ranks[0] == ranks[1] and len(ranks[0]) == 6
    assert np.abs(np.array(served["details"]["probs"]) - local["details"]["probs"]).max() < 1e-3
    metrics = served["metrics"]
    assert metrics["tokens"] == local["metrics"]["tokens"] and metrics["missing_label_share"] == 0
    assert (
        metrics["requests"] == metrics["prompts_computed"] + 4 and 0 < metrics["tokens_cached"] < metrics["tokens_sent"]
    )
    assert int(requests) == metrics["prompts_computed"] and int(sent) == pytest.approx(metrics["tokens_sent"], rel=0.25)
    assert int(shared) == pytest.approx(metrics["tokens_cached"], rel=0.25)
    assert float(most) - float(least) == pytest.approx(900e-6 * int(shared), abs=0.02)


@pytest.mark.parametrize(
    "line",
    [
        "method=icl shots=2 chat_turns=true scoring=contextual",
        "method=icl shots=2 scoring=generate method.max_tokens=4",
        "method=prompt_ensemble dev_size=2 method.wordings=[minimal,question]",
        "method=icl shots=8 prompt=minimal scoring=direct model.context=60 overflow=drop_shots",
    ],
)
def test_other_methods_predict_the_same_through_llama_cpp(cli, out, llama, small, line):
    model = (llama, SMOLLM2) if "generate" in line else small  # to generate takes a real one
    served, local = both(cli, out, *model, f"{SMALL} {line}")
    assert served["details"]["predicted"] == local["details"]["predicted"]
    assert all(served["metrics"].get(name) == local["metrics"].get(name) for name in ("tokens", "shots_used"))
    assert np.abs(np.array(served["details"]["probs"] or 0) - (local["details"]["probs"] or 0)).max() < 1e-3


def test_the_prompt_command_shows_the_servers_template_and_a_long_prompt_is_refused(cli, backend, llama):
    line = f"prompt {SMALL} method=icl shots=1"
    served, local = (cli(f"{line} {model}").out for model in (overrides("llama_cpp", llama), "model=smollm2"))
    assert served == local.replace("8,192", "2,047")
    with pytest.raises(ContextOverflow, match="holds 2047"):
        backend(overrides("llama_cpp", llama)).logprobs([" a" * 2048], [" b", " c"], "text")


@pytest.mark.parametrize("flags", ["-np 1", "-np 4 --kv-unified"], ids=["1 slot", "4 slots, as by default"])
def test_the_shots_come_from_the_servers_cache(backend, small_gguf, here, flags):
    shots = [f"{number}: {'yes' if number % 2 else 'no'}\n" for number in range(8)]
    prefixes = ["".join(np.random.default_rng(seed).permutation(shots)) for seed in range(2)]
    [length] = {len(ids) for ids in here.tokens.encode(prefixes)}
    with llama_server(small_gguf, flags) as url:
        served, cached = backend(overrides("llama_cpp", url)), []
        served.server.count = lambda sent, hit, generated: sent > length and cached.append(min(hit, length))
        served.logprobs([f"{prefix}{row}:" for row in range(10, 42) for prefix in prefixes], [" no", " yes"], "text")
    assert len(cached) == 64 and np.mean(cached) >= 0.9 * length


def test_a_real_chat_endpoint_scores_labels_that_are_among_its_top_20(backend, llama, here):
    served = backend(overrides("openai", llama))
    assert chat_gap(served, here, "Is ice cold? Answer Yes or No.", ["yes", "no"]) < 1e-3


def test_a_real_ollama_scores_labels_and_stops_with_the_sweep(cli, out, backend, gguf, here, tmp_path, monkeypatch):
    for name, value in {"HOME": tmp_path, "OLLAMA_MODELS": tmp_path / "models", "OLLAMA_NO_CLOUD": 1}.items():
        monkeypatch.setenv(name, str(value))
    (modelfile := tmp_path / "Modelfile").write_text(f"FROM {gguf}\nPARAMETER num_thread 1\n")
    command = f"env OLLAMA_HOST=127.0.0.1:{{port}} {program('ollama')} serve"
    with ExitStack() as stack:
        stack.callback((server := ServerProcess(command, tmp_path)).stop)
        wait_for(lambda: answers(server.url))
        create, url = [program("ollama"), "create", "smol", "-f", modelfile], server.url
        subprocess.run(create, env=os.environ | {"OLLAMA_HOST": url}, check=True, capture_output=True)
        served, words = backend(f"{overrides('ollama', url)} model.context=256"), ["very good", "very bad", "good"]
        shots = "".join(f"Film: {text}\nVerdict: {word}\n\n" for text, word in zip("ABC", words, strict=True))
        assert gap(served, here, f"{shots}Film: D\nVerdict:", words, "text") < 0.05  # it caches in float16
        turns = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Say thank you."}]
        assert gap(served, here, json.dumps(turns), ["Thank you", "I'm", "You"], "messages") < 0.05
        assert served.server.traffic.take()["missing_label_share"] == 0
        served.logprobs(["Verdict:"], [" good", " xylophone"], "text")
        assert served.server.traffic.take()["missing_label_share"] == 1
        plain, marked = (served.generate([f"A {word} B"], 1, "text").tokens for word in ("end", "<|im_end|>"))
        assert marked > plain + 3  # as one token, it would be as long
        [reply] = served.generate(["Name a colour."], 32, "chat", ["card_arrival", "pin_blocked"]).values
        assert json.loads(reply)["label"] in ("card_arrival", "pin_blocked")
        with pytest.raises(ContextOverflow, match=r"Raise model\.context"):
            served.logprobs([" a" * 300], [" b", " c"], "text")
    cli(f"run model=ollama model.name=smol {SMALL} method=icl shots=2", f"model.command='{command}'")
    assert records(out)[0]["environment"]["served_by"] == ["smol"]
    wait_for(lambda: not any(map(processes_with, (tmp_path / "models/blobs").iterdir())), 10)


@pytest.mark.parametrize(
    ("kind", "fault", "cause"),
    [
        ("llama_cpp", "no bias", "ignores logit_bias"),
        ("llama_cpp", "default samplers", "empty list of samplers"),
        ("llama_cpp", "zeros", "speculative decoding"),
        ("llama_cpp", "renormalises", "renormalises"),
        ("vllm", "top 20", "gives its top 20"),
        ("vllm", "renormalises", "renormalises"),
        ("vllm", "zeros", "speculative decoding"),
        ("vllm", "other tokenizer", "is not the server's"),
        ("sglang", "null", "only 0 of the"),
        ("sglang", "zeros", "speculative decoding"),
        ("ollama", "no logprobs", "gives no log-probabilities"),
        ("ollama", "renormalises", "renormalises"),
        ("openai", "no logprobs", "gives no log-probabilities"),
        ("openai", "temperature 0", "only the token that it draws"),
        ("openai", "zeros", "speculative decoding"),
    ],
)
def test_a_server_that_would_give_wrong_probabilities_is_refused(backend, out, kind, fault, cause):
    with stand_in(fault) as server, pytest.raises(BenchError, match=cause):
        backend(overrides(kind, server.url)).logprobs(["Verdict:"], [" good", " bad"], "text")
    assert not list(out.glob("cache/*/*.shard"))


@pytest.mark.parametrize("kind", ["llama_cpp", "ollama", "openai"])
def test_the_stand_in_passes_the_check_when_it_has_no_fault(backend, here, kind):
    with stand_in() as server:
        served = backend(overrides(kind, server.url))
        asked = served, here, "Is ice cold? Yes or No? Answer:", ["Yes", "No"]
        assert (chat_gap(*asked) if kind == "openai" else gap(*asked, "text")) < 1e-3


@pytest.mark.parametrize("kind", ["llama_cpp", "vllm", "ollama", "openai"])
def test_zeros_that_begin_after_the_check_are_refused_and_not_cached(backend, kind):
    with stand_in() as server:
        served, labels = backend(overrides(kind, server.url)), [" good", " bad"]
        served.logprobs(["Verdict:"], labels, "text")
        server.faults.add("zeros")
        with pytest.raises(BenchError, match="speculative decoding"):
            served.logprobs(["Opinion:"], labels, "text")
        server.faults.clear()
        served.logprobs(["Opinion:"], labels, "text")
        assert served.computed == 2


def test_speculative_decoding_changes_no_score_as_a_first_token_is_never_drafted(backend, gguf, here):
    with llama_server(gguf, f"--spec-type ngram-simple {EXACT}") as url:
        served = backend(overrides("llama_cpp", url))
        assert gap(served, here, "good enough, " * 8 + "so", HARD["one begins with another"], "text") < 1e-3


def test_a_chat_prompt_has_one_start_token_where_the_model_adds_its_own(backend, small_gguf, here):
    with llama_server(small_gguf, "--override-kv tokenizer.ggml.add_bos_token=bool:true") as url:
        tokens = backend(overrides("llama_cpp", url)).tokens
        assert tokens.encode(["Hi"], "chat") == here.tokens.encode(["Hi"], "chat")
        assert tokens.encode(["Hi"], "text") == [[1, *here.tokens.encode(["Hi"], "text")[0]]]


@pytest.mark.parametrize("faults", [(), ["0.30"]])
def test_a_prompt_that_ollama_cuts_in_silence_or_refuses_is_an_overflow(backend, faults):
    with stand_in(*faults) as server, pytest.raises(ContextOverflow):
        backend(f"{overrides('ollama', server.url)} model.context=12").generate([" a" * 20], 1, "text")


def test_a_model_that_ollama_cannot_stop_from_thinking_gets_room_and_no_score(cli, out):
    with stand_in() as server:
        line = f"run {overrides('ollama', server.url)} {SMALL} method=prompting prompt=question"
        cli(line)
        assert "thinks before every answer" in cli(line, "scoring=direct", status=1).err
        [record] = (record for record in records(out, details=True) if record["status"] == "finished")
        assert icl_bench.load(record["id"], out).predict(["Fine."]).tolist() == ["positive"]
    assert record["details"]["replies"] == ["positive"] * 4
    assert not any("format" in body for path, body in server.requests if path == "/api/chat")


def test_a_thought_that_a_served_template_opens_is_closed_and_only_such_runs_get_new_ids(backend, small, tmp_path):
    (template := tmp_path / "thinking.jinja").write_text(
        "{% for turn in messages %}{{ turn.content }}{% endfor %}{% if add_generation_prompt %}<think>{% endif %}"
    )
    with llama_server(small[1].with_suffix(".gguf"), f"--jinja --chat-template-file {template}") as url:
        served = backend(overrides("llama_cpp", url))
        assert served.tokens.render("Hi", "chat").split("<think>")[-1].strip() == "</think>"
    assert served.spec.prompt_identity(True)["id_version"] == 2
    assert "id_version" not in backend(overrides("llama_cpp", small[0])).spec.prompt_identity(True)
    shutil.copy(template, shutil.copytree(small[1], tmp_path / "model") / "chat_template.jinja")
    config = json.loads((path := tmp_path / "model/tokenizer_config.json").read_bytes())
    path.write_text(json.dumps(config | {"chat_template": None}))
    with stand_in() as server:
        served = backend(f"{overrides('vllm', server.url)} model.tokenizer={tmp_path / 'model'}")
        assert served.tokens.render("Hi", "chat") == "Hi<think>\n</think>\n\n" and served.spec.chat_version == 2
        assert backend(overrides("vllm", server.url)).spec.chat_version == 1


def test_labels_outside_the_top_20_are_counted_and_flagged(cli, out, tmp_path):
    rows = write_rows(
        tmp_path / "rows.csv", [("text", "label"), *((f"Hi {n}", ["Yes", "Qua"][n % 2]) for n in range(10))]
    )
    with stand_in("-9999") as server:
        line = f"run {overrides('openai', server.url)} dataset=file dataset.path={rows} method=prompting scoring=direct"
        said = cli(line, "model.prices={input:2,cached:1,output:8}").err
        sent = len(server.requests)
        cli(line, "scoring=batch")
        assert len(server.requests) == sent == 3
    assert "not among the likeliest tokens" in said and "not among the likeliest" in icl_bench.report(out).read_text()
    paid, free = sorted((record["metrics"] for record in records(out)), key=lambda found: "requests" not in found)
    assert paid["missing_label_share"] == free["missing_label_share"] == 1 and paid["tokens_cached"] > 0
    assert paid["money"] == pytest.approx((2 * paid["tokens_sent"] - paid["tokens_cached"] + 8 * 3) / 1e6)
    assert np.min(records(out, details=True)[0]["details"]["probs"]) > 1e-3  # -9999 was not taken for a value
