"""Texts become the tokens that docs/data.md describes: a run on them has the bytes of one on those arrays."""

import json

import numpy as np
import pytest

from data_files import described, job_on, npz, run_of, table, tff, tff_rows
from harness import ROOT, assert_same_model, covey, metrics, model_bytes, refusal, summary

LINES = ["to be, or not", "ay,\nné", "to"]
OWNERS = ["ann", "bo", "ann"]
# The commonest first, and then by their bytes.
CHARACTERS = [*"o t,n", *"\nabery", "é"]
JOB = {"rounds": 1, "model": "char-lstm", "local": {"batch": 2}}


def ids(tokens, vocabulary):
    return [vocabulary.index(token) + 1 if token in vocabulary else len(vocabulary) + 1 for token in tokens]


def next_token_arrays(texts, owners, vocabulary, length, goes_on):
    rows, clients = [], []
    for text, owner in zip(texts, owners, strict=True):
        whole = [len(vocabulary) + 2, *ids(text, vocabulary), len(vocabulary) + 3]
        for first in range(0, len(whole) - 1 if goes_on else 1, length + 1):
            rows.append((whole[first:] + [0] * length)[: length + 1])
            clients.append(owner)
    rows = np.array(rows)
    return {"x": rows[:, :-1], "y": np.where(rows[:, 1:] == 0, -100, rows[:, 1:]), "client": clients}


def assert_trains_as(folder, files, data, arrays, classes):
    found = run_of(job_on(folder / "text", files, data, **JOB))
    wanted = run_of(
        job_on(folder / "arrays", {"a.npz": npz(**arrays)}, {"train": "a.npz", "classes": classes}, **JOB)
    )
    assert model_bytes(found) == model_bytes(wanted)
    return found


def leaf_file(**users):
    return json.dumps({"users": list(users), "hierarchies": [{"x": 1}], "user_data": users})


@pytest.mark.parametrize(
    ("files", "train"),
    [
        ({"a.sqlite": tff(tff_rows("train", OWNERS, snippets=np.array(LINES)))}, "a.sqlite"),
        (
            {
                "a.csv": table(
                    [("Client", "Text"), *zip(OWNERS, (f'"{line}"' for line in LINES), strict=True)], ";"
                )
            },
            "a.csv",
        ),
    ],
    ids=["TFF", "table"],
)
def test_each_character_is_predicted_from_those_before(tmp_path, files, train):
    arrays = next_token_arrays(LINES, OWNERS, CHARACTERS, 4, goes_on=True)
    assert_trains_as(tmp_path, files, {"train": train, "text": {"length": 4}}, arrays, len(CHARACTERS) + 4)


def test_each_plain_file_is_a_client_and_each_paragraph_a_text(tmp_path):
    files = {
        "all/ann.txt": f"\ufeff{LINES[0]}\n \n\n{LINES[2]}",
        "all/bo.txt": LINES[1].replace("\n", "\r\n") + "\r\n",
    }
    arrays = next_token_arrays(LINES, OWNERS, CHARACTERS, 4, goes_on=True)
    assert_trains_as(tmp_path, files, {"train": "all", "text": {"length": 4}}, arrays, len(CHARACTERS) + 4)


SENTENCES = [["Why", "is", "c++", "so", "slow", "?"], ["is", "it", "?"], ["so", "is"]]


def comment(words):
    return {"x": [[["<BOS>", *words[:2]], [*words[2:], "<EOS>", "<PAD>"]]], "y": [{"count_tokens": [3]}]}


@pytest.mark.parametrize(
    "files",
    [
        {
            "a.sqlite": tff(
                tff_rows(
                    "train",
                    "abc",
                    tokens=np.array([" ".join(words) for words in SENTENCES]),
                    title=np.array(LINES),
                )
            )
        },
        {"a.json": leaf_file(**dict(zip("abc", map(comment, SENTENCES), strict=True)))},
    ],
    ids=["Stack Overflow", "Reddit"],
)
def test_words_beyond_the_vocabulary_are_unknown_and_beyond_the_length_are_cut(tmp_path, files):
    arrays = next_token_arrays(SENTENCES, "abc", ["is", "?", "so", "Why"], 4, goes_on=False)
    data = {"train": next(iter(files)), "text": {"unit": "words", "length": 4, "vocabulary": 4}}
    assert_trains_as(tmp_path, files, data, arrays, 8)


def test_leafs_shakespeare_has_the_next_character_as_its_label(tmp_path):
    files = {"a.json": leaf_file(ann={"x": ["aab", "ab "], "y": [" ", "c"]}, bo={"x": ["bba"], "y": ["a"]})}
    arrays = {"x": [[1, 1, 2], [1, 2, 3], [2, 2, 1]], "y": [3, 4, 1], "client": ["ann", "ann", "bo"]}
    assert_trains_as(tmp_path, files, {"train": "a.json", "text": {"length": 3}}, arrays, 8)


def test_a_labelled_text_is_one_row_and_other_layouts_of_it_agree(tmp_path):
    tweets = {"Good, GOOD day": 1, "isn't good": 0, "a b c d e f": 1}
    rows = [["7", "date", "NO_QUERY", "ann", tweet, "training"] for tweet in tweets]
    text = {"unit": "words", "length": 4}
    sent140 = job_on(
        tmp_path / "leaf",
        {"a.json": leaf_file(ann={"x": rows, "y": list(tweets.values())})},
        {"train": "a.json", "text": text},
        **JOB,
    )
    notes = table(
        [("mood", "note", "client"), *((label, tweet, "ann") for tweet, label in tweets.items())], "\t"
    )
    data = {"train": {"path": "a.tsv", "label": "mood"}, "features": "note", "text": text}
    assert model_bytes(run_of(sent140)) == model_bytes(
        run_of(job_on(tmp_path / "table", {"a.tsv": notes}, data, **JOB))
    )
    found = described(sent140)
    assert (found["tokens"], found["classes"], found["examples"], found["shape"]) == (14, 2, 3, [4])


def test_a_run_keeps_its_vocabulary_for_resuming_and_for_other_data(tmp_path):
    odd = "null ~ '\"#:\t- [1] \\ é\u00a0\u2019 yes\nno"
    data = {"train": ["a.txt"], "test": "b.txt", "text": {"length": 6}}
    job = job_on(tmp_path, {"a.txt": odd, "b.txt": odd[::-1] + "z", "c.txt": "zzz yyy"}, data, **JOB)
    covey("run", job, "--out", tmp_path / "whole", "--set", "rounds=2")
    run = run_of(job)
    covey("run", run / "job.yaml", "--resume", "--set", "rounds=2")
    assert model_bytes(run) == model_bytes(tmp_path / "whole")
    scored = covey(
        "eval", job, "--weights", run / "model.safetensors", "--json", "--set", "data.train=[c.txt]"
    )
    assert json.loads(scored.stdout)["loss"] == pytest.approx(summary(run)["test"]["loss"])


def test_sites_train_on_their_own_texts_as_a_simulation_does(federation):
    names = ["ann", "bo"]
    for name, line in zip(names, LINES, strict=False):
        (federation.folder / f"{name}.txt").write_text(line)
    data = {"text": {"length": 4, "vocabulary": CHARACTERS}, "test": "bo.txt"}
    job = {
        **JOB,
        "rounds": 2,
        "clients": names,
        "loss": {"kind": "cross_entropy", "smoothing": 0.1},
        "frozen": "embedding.*",
    }
    server = federation.server(job, data=data)
    for name in names:
        federation.site(name, {"data": {"train": f"{name}.txt"}})
    server.ends()
    simulated = federation.simulate(job, data={**data, "train": ["ann.txt", "bo.txt"]})
    assert_same_model(federation.run, simulated)
    for part in ("train", "test"):
        assert metrics(federation.run)[-1][part] == pytest.approx(metrics(simulated)[-1][part], rel=1e-5)


@pytest.mark.parametrize(
    ("files", "keys", "cause"),
    [
        ({"a.csv": "note,label\nhello,1\n"}, {}, "has no column 'text'; its header has"),
        ({"a.csv": "text,label\na,0\nb,1\nhello, you,1\n"}, {}, "a.csv:4: the row has 3 cells"),
        ({"a.csv": "text,label\nhello,\n"}, {}, "a.csv:2: column 'label' has no value"),
        ({"a.txt": "\n\n"}, {}, "has no text"),
        ({"a.npz": npz(x=[[1]], y=[0])}, {}, "data.text has no meaning"),
        (
            {"a.json": leaf_file(ann={"x": [[0.5]], "y": [1]})},
            {},
            "not a LEAF file of texts, at the user 'ann'",
        ),
        ({"a.txt": "hello"}, {"loss": "mse"}, "has no labels, so each of its 8 tokens"),
        ({"a.txt": "hello"}, {"model": "mlp"}, "mlp takes one label for each example"),
        ({"a.txt": "hello"}, {"privacy": {}}, "data.text.vocabulary must be stated"),
    ],
)
def test_what_cannot_be_read_as_text_is_refused_with_its_cause(tmp_path, files, keys, cause):
    job = job_on(tmp_path, files, {"train": list(files), "text": {}}, **{**JOB, **keys})
    assert cause in refusal("run", job, "--out", tmp_path / "run")


def test_the_example_runs_as_it_stands(tmp_path):
    job = ROOT / "examples/text.yaml"
    covey("run", job, "--out", tmp_path / "run", "--set", "rounds=1", "--set", "cohort=2")
    assert summary(tmp_path / "run")["test"]["loss"] < 0.8 * np.log(described(job)["tokens"])
