"""A bad job or command line exits 2 before anything is written, naming the cause."""

import pytest

from harness import covey, refusal, write_job


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("round_s=3", "did you mean 'rounds'?"),
        ("local.momentun=0", "did you mean 'local.momentum'?"),
        ("local.learning_rate=1", "did you mean 'local.lr'?"),
        ("local.batch_size=1", "did you mean 'local.batch'?"),
        ("lr=1", "did you mean 'local.lr'?"),
        ("round=1", "did you mean 'rounds'?"),
        ("evaluate.zzz=1", "the keys here are every"),
        ("rounds=0", "rounds: expected a whole number from 1"),
        ("rounds=2.5", "found '2.5'"),
        ("rounds=", "rounds: this key is required"),
        ("seed=99999999999999999999", "seed: expected a whole number"),
        ("local.lr=-1", "local.lr: expected a finite number above 0, found '-1'"),
        ("local.lr=nan", "local.lr: expected a finite number"),
        ("local.lr=1e-60", "local.lr: expected a finite number above 0"),
        ("local.momentum=1", "below 1"),
        ("local.shuffle=maybe", "true or false"),
        ("local=3", "local: expected a map"),
        ("data.std=[1, 0]", "data.std: expected a finite number above 0"),
        ("data.mean=[1, 2]", "found 2 values, but examples of shape [12] have 12"),
        ("cohort=7", "--set: cohort: 7 is more than the number of clients, 6"),
        ("cohort=0.5", "cohort: expected all, or a whole number"),
        ("model=fedavg_cnn", "did you mean 'fedavg-cnn'?"),
        ("model=fedavg-cnn", "conv1 needs images"),
        ("name=../x", "no '/'"),
        ("precision=tf32", "needs a GPU"),
        ("gpus=first", "expected all, indices or UUIDs"),
        ("init=missing.npz", "cannot read"),
        ("init=job.yaml", "not a valid safetensors file"),
        ("data.train=a.npz", "together with 'synthetic'"),
        ("data.synthetic={shape: [999, 999, 999], clients: 9999}", "of memory"),
        ("rounds", "expected key.path=value"),
    ],
)
def test_a_bad_value_is_named(tmp_path, change, message):
    assert message in refusal("run", write_job(tmp_path), "--set", change, cwd=tmp_path)
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [("trainer.command=[python]", "is for the native engine"), ("clients=3", "the job's `clients` are 3")],
)
def test_a_key_of_the_other_kind_of_job_is_refused_not_ignored(tmp_path, change, message):
    assert message in refusal("run", write_job(tmp_path), "--set", change, cwd=tmp_path)


ALIAS_BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{i}: &a{i} [{f'*a{i - 1}, ' * 9}]\n" for i in range(1, 12))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "expected a map of keys"),
        ("rounds: 3\nmodel: mlp\nmodle: mlp\n", "job.yaml:3: unknown key 'modle'"),
        ("rounds: 3\nrounds: 4\n", "job.yaml:2: the key 'rounds' is given twice"),
        ("rounds: [3\n", "not valid YAML"),
        ("rounds: 3\n---\nmodel: mlp\n", "one YAML document"),
        ("rounds: 3\nprivacy:\n", "job.yaml:2: privacy: this key has no value"),
        ("local:\n  lr: 1\n\tbatch: 2\n  epochs: 1\n", "job.yaml:3: this line is indented with a tab"),
        ("local: {<<: 3}\n", "expected a map after <<"),
        (",", "one YAML document"),
        ('"\\e[31m": 1\n', "unknown key '\\x1b[31m'"),
        ("a: " + "[" * 100000, "levels deep"),
        ("a: &a [*a]\n", "levels deep"),
        (ALIAS_BOMB, "its aliases add"),
        ("#" * (65 << 20), "too large"),
    ],
    ids=lambda value: value[:12],
)
def test_a_malformed_file_is_named(tmp_path, text, message):
    (tmp_path / "job.yaml").write_text(text)
    assert message in refusal("run", "job.yaml", cwd=tmp_path)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_job_saved_on_windows_is_read(tmp_path, encoding):
    text = "rounds: 1\r\nmodel: mlp\r\ndata:\r\n  synthetic: {shape: 4, clients: 7}\r\n"
    (tmp_path / "job.yaml").write_bytes(text.encode(encoding))
    assert "clients:   7\n" in covey("data", tmp_path / "job.yaml").stdout


TYPED = "rounds: 1\nmodel: mlp\ndata:\n  synthetic:\n    shape: 4\n    clients: 7\n"


@pytest.mark.parametrize(
    "text",
    [
        TYPED.replace("\n", "\r"),
        TYPED.replace("  ", "\t"),
        TYPED.replace(" ", "\u00a0"),
        TYPED.replace("mlp", "MLP"),
        f"```yaml\n{TYPED}```\n",
        "x-a: &a {shape: 4, clients: 2}\nx-b: &b {shape: 9}\n" + TYPED.replace("shape: 4", "<<: [*a, *b]"),
    ],
    ids=["CR", "tabs", "no-break spaces", "capitals", "a code block", "merged keys"],
)
def test_a_job_is_read_as_people_type_it(tmp_path, text):
    (tmp_path / "job.yaml").write_bytes(text.encode())
    shown = covey("data", tmp_path / "job.yaml").stdout
    assert "clients:   7\n" in shown
    assert "shape:     [4]" in shown


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["rnu"], "did you mean 'run'?"),
        (["report"], "RUN is required"),
        (["run"], "JOB is required"),
        (["run", "none.yaml"], "cannot read none.yaml"),
        (["run", "job.yaml", "--loopback", "--resume"], "excludes"),
        (["run", "job.yaml", "--device", "tpu"], "tpu"),
        (["run", "job.yaml", "-t", "0"], "--parallel"),
        (["run", "job.yaml", "--rounds", "3"], "unexpected arguments: --rounds 3"),
        (["run", "job.yaml", "--out", "job.yaml/run"], "cannot create the folder"),
    ],
)
def test_a_bad_command_line_is_named(tmp_path, arguments, message):
    write_job(tmp_path)
    assert message in refusal(*arguments, cwd=tmp_path)


def test_help_and_version_go_to_stdout():
    assert all(command in covey("--help").stdout for command in ("run", "init", "data", "eval"))
    assert "--resume" in covey("help", "run").stdout
    assert covey("--version").stdout.startswith("covey 0.")
