"""A large model's answers reach the score whole, in any style, through an endpoint that keeps a provider's limits."""

import numpy as np
import pytest
from helpers import records, write_rows

import icl_bench
from benchmarks.replies import STYLES, replayed, replaying
from icl_bench.sweep.planning.spec import Corpora

ANSWERS = {f"Ticket {row}": ("billing", "shipping", "returns")[row % 3] for row in range(60)}
CORPORA = Corpora()


@pytest.mark.parametrize("style", STYLES)
def test_every_style_scores_as_the_stored_answers_do_on_77_long_labels(data_dir, style):
    rows = 300 if style in ("think block", "hidden reasoning") else 77
    found = replayed(data_dir / "answers/banking77.parquet", style, f"test_size={rows}", corpora=CORPORA)
    assert found["scored"] == pytest.approx(found["stored"]) and found["stored"] > 70
    assert found["paid"] <= 1.1 * rows + 16 and found["refused"] <= 24


def test_the_papers_four_tokens_lose_those_labels(data_dir):
    path = data_dir / "answers/banking77.parquet"
    assert replayed(path, "plain", "test_size=77", "whole_replies=false", corpora=CORPORA)["scored"] < 30


@pytest.fixture
def line(tmp_path):
    path = write_rows(tmp_path / "rows.csv", [("text", "label"), *ANSWERS.items()])
    return (
        f"run -m model=openai model.name=m method=prompting dataset=file dataset.path={path} model.base_url={{}}".format
    )


def test_a_reply_is_shown_and_a_loaded_run_knows_the_room_that_it_needs(cli, out, line):
    with replaying(ANSWERS, "long think block") as replay:
        cli(line(replay.url))
        [record], paid = records(out), len(replay.paid)
        rows = icl_bench.predictions(record["id"], out)
        assert icl_bench.load(record["id"], out).predict(["A new text"]).tolist() == ["billing"]
    assert len(replay.paid) == paid + 1 and rows.correct.all() and rows.reply.str.len().max() < 1010
    assert all(row.reply.startswith("<think>") and row.reply.endswith(row.label) for row in rows.itertuples())


def test_a_current_models_limits_are_learnt_once_and_recorded(cli, out, line):
    with replaying(ANSWERS, "hidden reasoning") as replay:
        said = cli(line(replay.url), "model.logprobs=true", "scoring=direct,pmi,batch").err
        assert len(replay.refused) == 4 and "only at reasoning_effort=none" in said
    found = records(out)
    assert [record["metrics"]["accuracy"] for record in found] == [1, 1, 1]
    assert found[0]["environment"]["limits"] == {
        "token_parameter": "max_completion_tokens",
        "scoring_effort": "none",
        "top": 5,
        "fewest_tokens": 16,
    }


def test_a_refused_effort_gets_the_nearest_and_without_a_temperature_each_seed_draws_its_own(cli, out, line, tmp_path):
    same = f"dataset.test_path={write_rows(tmp_path / 'test.csv', [('text', 'label'), ('Other', 'billing')])}"
    with replaying(ANSWERS, "hidden reasoning") as replay:
        cli(line(replay.url), same, "seed=0,1", "model.extra={reasoning_effort:minimal}")
        assert [body["reasoning_effort"] for body in replay.paid] == ["none"]
        assert "takes no temperature" in cli(line(replay.url), same, "seed=0,1", "method.max_tokens=900").err
        assert len(replay.paid) == 3
    assert {record["metrics"]["accuracy"] for record in records(out)} == {1}


def test_first_tokens_that_are_no_label_stop_the_scoring_early(cli, line):
    with replaying(ANSWERS, "think block") as replay:
        said = cli(line(replay.url), "model.logprobs=true", "scoring=direct", status=1).err
    assert "begin with ['<']. Pass scoring=generate" in said and len(replay.paid) == 1 + 5


@pytest.mark.parametrize(("style", "again"), [("plain", False), ("The answer is {answer}", True)])
def test_a_run_from_before_whole_replies_is_computed_again_only_if_answers_were_lost(cli, out, line, style, again):
    with replaying(ANSWERS, style) as replay:
        cli(line(replay.url), "whole_replies=false")
        [path] = out.glob("records/*.json")
        path.write_text(path.read_text().replace('"whole_replies"', '"unknown"'))
        assert f"{int(again)} to do" in cli(line(replay.url)).err
    assert np.max([record["metrics"]["accuracy"] for record in records(out)]) == 1 and len(records(out)) == 1 + again
