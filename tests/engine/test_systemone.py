"""A decision model, against a stand-in on loopback that the makers' own client accepts."""

import json

import numpy as np
import pytest
from helpers import records, write_rows
from typesafe_sdk import Choice, TypeSafeClient
from typesafe_sdk._schemas.models import SystemOneRequest

import icl_bench
from benchmarks.loopback import Refusal, serving_routes
from icl_bench.engine.models.served_model import ServedModel
from icl_bench.engine.remote.systemone import TYPESAFE, SystemOne

KEY = "ts-dummy-0123456789"
ROWS = [(f"Ticket {row} on {label}", label) for row in range(20) for label in ("billing", "card_arrival", "other")]


class Decider:
    """It chooses the option that is named last, and rounds as the real one does."""

    def __init__(self):
        self.released, self.requests, self.busy, self.share = "2026-09-15", [], [], 0.97

    def answer(self, path, body):
        if path == "/v1/models":
            return {"models": [{"name": "jev-latest", "description": "A stand-in.", "release_date": self.released}]}
        if path != "/v1/systemone" or self.busy:
            raise Refusal("Not now", self.busy.pop() if self.busy else 404)
        self.requests.append(SystemOneRequest.model_validate_json(json.dumps(body), extra="forbid"))
        answers = {name: self.choose(body["state"], own["criteria"]) for name, own in body["questions"].items()}
        return {"model": "jev-1", "answers": answers, "usage": {"input_tokens": 50, "output_tokens": 3}}

    def choose(self, state, options):
        *_, second, first = sorted(options, key=state.rfind)
        probs = dict.fromkeys(options, 0.0) | {first: self.share, second: round(1 - self.share, 2)}
        return {"type": "choice", "choice": first, "confidence": 0.4, "probabilities": probs}


@pytest.fixture
def decider(tmp_path, monkeypatch):
    monkeypatch.setenv("TYPESAFE_API_KEY", KEY)
    with serving_routes(Decider()) as found:
        path = write_rows(tmp_path / "rows.csv", [("text", "label"), *ROWS])
        found.line = f"-m model=systemone model.base_url={found.url} dataset=file dataset.path={path} method=prompting"
        yield found


def test_the_makers_client_accepts_the_stand_in(decider):
    with TypeSafeClient(base_url=decider.url) as client:
        assert [model.name for model in client.models.list().models] == ["jev-latest"]
        reply = client.system_one(state="It is b", questions={"q": Choice(criteria={"a": None, "b": None})})
    assert reply.choices["q"].probabilities == {"a": 0.03, "b": 0.97} and reply.usage.input_tokens == 50


def test_its_probabilities_are_scored_once_and_no_rounded_zero_wins_by_calibration(cli, out, decider):
    decider.busy = [529, 429]
    said = cli(f"run {decider.line} scoring=null,pmi,batch model.prices={{input:1000}}").err
    found = {record["settings"]["scoring"]: record for record in records(out, details=True)}
    assert [found[rule]["metrics"]["accuracy"] for rule in ("direct", "batch")] == [1, 1] and "Warning" not in said
    assert np.max(found["direct"]["details"]["probs"]) == pytest.approx(0.97, abs=0.005)
    raw, predicted = np.array(found["direct"]["details"]["probs"][0]), found["pmi"]["details"]["predicted"][0]
    assert (raw[np.arange(12), predicted] > 0.01).all()
    assert len(decider.requests) == 12 + 3 and decider.authorization is None
    assert sum(record["metrics"].get("money", 0) for record in found.values()) == pytest.approx(15 * 0.05)
    assert icl_bench.load(found["direct"]["id"], out).predict(["My card_arrival"]).tolist() == ["card_arrival"]


def test_the_choice_settles_a_rounded_tie_and_a_new_release_is_another_model(cli, out, decider):
    decider.share = 0.5
    cli(f"run {decider.line} model.api_key_env=TYPESAFE_API_KEY")
    assert records(out)[0]["metrics"]["accuracy"] == 1 and decider.authorization == f"Bearer {KEY}"
    decider.released = "2026-12-01"
    assert "1 to do" in cli(f"plan {decider.line}").out
    assert "writes no text" in cli(f"run {decider.line} scoring=generate", status=1).err


def test_the_makers_address_gets_their_key():
    assert SystemOne(ServedModel("any", base_url=TYPESAFE)).spec.api_key_env == "TYPESAFE_API_KEY"
