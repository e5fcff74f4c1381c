"""A job at real sites: the simulation's result, and the data that each site must have."""

import json
import shutil
import sys

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

import fake_gpus
from federations import NAMES, NATIVE_JOB, SCRIPT_JOB, SYNTHETIC, free_port
from harness import (
    BUILD,
    DIRECT,
    ROOT,
    assert_same_model,
    covey,
    metrics,
    refusal,
    stand_in,
    summary,
    wait_until,
    weights,
)
from model_trial import STORED, Trial


def uneven_data(folder):
    """A file for each site, and one with all of them. Returns the job's `data`."""
    random = np.random.default_rng(0)
    x = random.normal(size=(130, 6)).astype(np.float32)
    y = (x @ random.normal(size=(6, 3))).argmax(1)
    owner = random.choice(NAMES, 100, p=[0.6, 0.3, 0.1])
    np.savez(folder / "all.npz", x=x[:100], y=y[:100], client=owner)
    np.savez(folder / "test.npz", x=x[100:], y=y[100:])
    for name in NAMES:
        np.savez(folder / f"{name}.npz", x=x[:100][owner == name], y=y[:100][owner == name])
    return {"train": "all.npz", "test": "test.npz", "mean": 0.5, "std": 2}


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"cohort": 2, "seed": 7, "server": {"optimizer": "yogi", "lr": 0.05}},
        {
            "server": {"aggregate": "median"},
            "local": {"steps": 5, "batch": 4, "momentum": 0.5, "schedule": {"kind": "cosine"}},
        },
        {"algorithm": "fednova", "local": {"batch": 8, "prox": 2}},
    ],
    ids=["fedavg", "sampled yogi", "median", "fednova with prox"],
)
def test_three_sites_give_the_simulations_model(federation, keys):
    job = {**NATIVE_JOB, "rounds": 10, "data": uneven_data(federation.folder), **keys}
    simulated = federation.simulate(job)
    (federation.folder / "all.npz").unlink()
    server = federation.server(job)
    sites = [
        federation.site(name, {"data": {"train": f"{name}.npz"}}, "--out", f"{name}-out") for name in NAMES
    ]
    assert "test accuracy" in server.ends()
    assert_same_model(federation.run, simulated)
    for found, expected in zip(metrics(federation.run), metrics(simulated), strict=True):
        assert (found["clients"], found["examples"]) == (expected["clients"], expected["examples"])
        assert found["train"] == pytest.approx(expected["train"], rel=1e-5)
    assert summary(federation.run)["test"] == pytest.approx(summary(simulated)["test"], rel=1e-5)
    for name, site in zip(NAMES, sites, strict=True):
        assert "warning" not in site.ends()
        assert_same_model(federation.folder / f"{name}-out", federation.run, 1e-30)


@pytest.mark.parametrize("name", ["norms", "shared-and-frozen", "augmented", "linear-mse", "embeddings"])
def test_an_imported_model_reaches_the_sites_and_gives_pytorchs_answer(federation, name):
    trial = Trial.load(STORED / f"{name}.npz")
    shutil.copy(STORED / f"{name}.pt2", federation.folder / "net.pt2")
    job = json.loads(trial.write(federation.folder, "net.pt2").read_text())
    owners = trial.train["client"]
    names = [str(owner) for owner in np.unique(owners)]
    server = federation.server(job, clients=names)
    (federation.folder / "net.pt2").unlink()
    for site in names:
        np.savez(
            federation.folder / f"{site}.npz", **{key: trial.train[key][owners == int(site)] for key in "xy"}
        )
        federation.site(site, {"data": {"train": f"{site}.npz", "layout": "nchw"}})
    server.ends()
    trial.check(federation.run, 1e-4)


def test_scripts_give_the_simulations_bytes_and_take_the_jobs_config(federation):
    site = federation.script(
        'update["w"] = np.sin(update["w"]) * task.config["rate"] + task.seed % 7 + task.config["own"]'
    )
    job = {**SCRIPT_JOB, "evaluate": {"every": 2}, "server": {"momentum": 0.5}}
    simulated = federation.simulate(job, trainer={**site["trainer"], "config": {"rate": 0.5, "own": 2}})
    server = federation.server(
        job, secure=False, trainer={"command": ["touch", "ran"], "config": {"rate": 0.5, "own": 1}}
    )
    site["trainer"]["config"] = {"own": 2}
    sites = [federation.site(name, site) for name in NAMES]
    server.ends()
    assert (federation.run / "model.safetensors").read_bytes() == (
        simulated / "model.safetensors"
    ).read_bytes()
    assert summary(federation.run)["test"] == summary(simulated)["test"] == {"index": 1, "examples": 3}
    assert [member.ends().count("warning") for member in sites] == [0, 0, 0]
    assert not (federation.folder / "ran").exists()
    for kept in federation.folder.glob("runs/*/model.safetensors"):
        assert kept.read_bytes() == (simulated / "model.safetensors").read_bytes()


@pytest.mark.parametrize(("keys", "kinds"), [({}, "TT"), ({"evaluate": {"every": 2}}, "TTE")])
def test_an_nvflare_script_evaluates_only_if_the_job_says_so(federation, keys, kinds):
    np.savez(federation.folder / "start.npz", w=np.zeros(2))
    (federation.folder / "flare.py").write_text(
        "import nvflare.client as flare\nflare.init()\nwhile flare.is_running():\n"
        "    model = flare.receive()\n"
        "    print('T' if flare.is_train() else 'E', end='', file=open('kinds', 'a'), flush=True)\n"
        "    flare.send(flare.FLModel(params={'w': model.params['w'] + 1}, metrics={'accuracy': 1}))\n"
    )
    server = federation.server({"rounds": 2, "clients": ["north"], "init": "start.npz", **keys})
    federation.site("north", {"trainer": {"command": [sys.executable, "flare.py"], "api": "nvflare"}}).ends()
    server.ends()
    assert (federation.folder / "kinds").read_text() == kinds


def test_a_script_takes_part_in_a_native_job(federation):
    (federation.folder / "same.py").write_text(
        "import covey\nfor task in covey.tasks():\n"
        "    task.reply(task.weights, examples=20, metrics={'loss': 1})\n"
    )
    server = federation.server(NATIVE_JOB, rounds=1, clients=NAMES[:2])
    federation.site("north")
    federation.site("east", {"trainer": {"command": [sys.executable, "same.py"]}})
    server.ends()
    (line,) = metrics(federation.run)
    assert (line["clients"], line["examples"], line["train"]["examples"]) == (NAMES[:2], 40, 40)


def test_sites_evaluate_when_the_server_has_no_test_data(federation):
    uneven_data(federation.folder)
    server = federation.server(NATIVE_JOB, data={"shape": [6], "classes": 3})
    for name in NAMES:
        federation.site(
            name, {"data": {"train": f"{name}.npz", **({} if name == "east" else {"test": "test.npz"})}}
        )
    server.ends()
    job = federation.write("score.yaml", {"rounds": 1, "model": "logistic", "data": {"test": "test.npz"}})
    expected = json.loads(
        covey("eval", job, "--weights", federation.run / "model.safetensors", "--json").stdout
    )
    found = summary(federation.run)["test"]
    assert (found["examples"], found["spread"]["clients"]) == (60, 2)
    assert found["loss"] == pytest.approx(expected["loss"])


def test_a_private_run_names_no_site_in_its_log_or_status(federation):
    server = federation.server(NATIVE_JOB, rounds=6, cohort=2, privacy={"clip": 0.5})
    for name in NAMES:
        federation.site(name)
    assert "epsilon" in server.ends()
    assert not any(name in (federation.run / "metrics.jsonl").read_text() for name in NAMES)
    assert "clients" not in summary(federation.run)


TABLE = "age,dose,outcome\n1,2,ill\n3,1,well\n2,2,well\n"
TABLE_JOB = {
    **NATIVE_JOB,
    "clients": ["north"],
    "data": {"features": ["age", "dose"], "classes": ["well", "ill"]},
}


@pytest.mark.parametrize(
    ("table", "own", "bound", "at_site", "at_server"),
    [
        (TABLE.replace("dose", "weight"), {}, {}, "no column 'dose'", "its inputs are not those"),
        (TABLE.replace("ill", "Mrs Smith"), {}, {}, "'Mrs Smith'", "its labels are not those"),
        (
            TABLE,
            {"classes": ["ill", "well"]},
            {},
            "is [ill, well], and the job's is [well, ill]",
            "data.classes is",
        ),
        (TABLE, {"mean": 3}, {}, "data.mean is 3, and the job's is 0", "its data.mean is not the job's"),
        (
            TABLE,
            {"positive": "ill"},
            {},
            "data.positive is ill, and the job's is not set",
            "data.positive is",
        ),
        (
            TABLE.replace("ill", "1").replace("well", "0"),
            {"classes": ["1", "0"]},
            {"classes": 2},
            "the job's is 2",
            "data.classes is",
        ),
        (
            TABLE,
            {},
            {"train": {"path": "all.csv", "label": "died"}},
            "label column 1 is 'outcome', and the federation's is 'died'",
            "its label columns are not the federation's",
        ),
        (TABLE, {}, {"classes": 2}, "does not say which number each has", "its labels are names"),
        (TABLE, {}, {"features": None, "shape": [3]}, "[3]", "its inputs are not those"),
    ],
    ids=[
        "column",
        "label",
        "order of classes",
        "scaling",
        "own positive",
        "own names",
        "label column",
        "unnumbered names",
        "shape",
    ],
)
def test_a_site_that_does_not_fit_is_refused_and_keeps_the_difference_to_itself(
    federation, table, own, bound, at_site, at_server
):
    (federation.folder / "secret-path.csv").write_text(table)
    server = federation.server(TABLE_JOB, data={**TABLE_JOB["data"], **bound})
    site = federation.site(
        "north", {"data": {"train": {"path": "secret-path.csv", "label": "outcome"}, **own}}
    )
    assert at_site in site.ends(2)
    server.says(at_server)
    assert at_server in federation.status()["sites"][0]["problem"]
    told = server.log + str(federation.status()["sites"][0]["problem"])
    assert not any(own in told for own in ("Smith", "secret-path", "outcome", "[ill", "is 3", "[2]"))
    assert metrics(federation.run) == []


def test_a_site_numbers_classes_and_orders_columns_as_the_job_does(federation):
    (federation.folder / "all.csv").write_text(
        "client,age,dose,outcome\nnorth,1,2,ill\nnorth,3,1,well\neast,2,5,well\n"
    )
    (federation.folder / "north.csv").write_text("age,dose,outcome\n1,2,ill\n3,1,well\n")
    (federation.folder / "east.csv").write_text("outcome,dose,name,age\nwell,5,Ann,2\n")
    data = {**TABLE_JOB["data"], "train": {"path": "all.csv", "label": "outcome"}}
    simulated = federation.simulate(TABLE_JOB, clients=NAMES[:2], data=data)
    server = federation.server(TABLE_JOB, clients=NAMES[:2], data=data)
    for name in NAMES[:2]:
        federation.site(name, {"data": {"train": {"path": f"{name}.csv", "label": "outcome"}}})
    server.ends()
    assert_same_model(federation.run, simulated)


def test_where_the_job_names_no_columns_the_first_site_binds_the_rest_for_good(federation):
    (federation.folder / "north.csv").write_text("age,dose,label\n1,2,0\n3,1,1\n")
    (federation.folder / "east.csv").write_text("dose,age,label\n1,2,0\n3,1,1\n")
    job = {**NATIVE_JOB, "data": {"shape": [2], "classes": 2}}
    server = federation.server(job)
    east = federation.site("east", {"data": {"train": "east.csv"}})
    server.says("'east' is ready").kill()
    east.kill()
    # No round has used those names yet.
    server = federation.server(job, "--resume", clients=["north"])
    federation.site("north", {"data": {"train": "north.csv"}})
    server.ends()
    federation.server(job, "--resume", rounds=4)
    log = federation.site("east", {"data": {"train": "east.csv"}}).ends(2)
    assert "column 1 is 'dose', and the federation's is 'age'" in log


def test_bytes_and_floats_do_not_mix(federation):
    for name, kind in (("test", np.uint8), ("north", np.float32)):
        np.savez(federation.folder / name, x=np.full((2, 3), 200, kind), y=[0, 1])
    federation.server(NATIVE_JOB, data={"test": "test.npz"})
    log = federation.site("north", {"data": {"train": "north.npz"}}).ends(2)
    assert "its inputs are float32, and the federation's are uint8" in log


def test_a_site_with_no_positive_case_takes_part_and_a_resumed_job_keeps_its_labels(federation):
    (federation.folder / "a.csv").write_text(TABLE.replace("ill", "well"))
    data = {"features": ["age", "dose"], "positive": "ill"}
    server = federation.server(TABLE_JOB, data=data)
    site = federation.site("north", {"data": {"train": {"path": "a.csv", "label": "outcome"}}})
    assert "has none of the labels in data.positive" in site.ends()
    server.ends()
    server = federation.server(TABLE_JOB, "--resume", waits=False, data={**data, "positive": "well"})
    assert "data.positive was" in server.ends(2)


def test_the_job_cannot_choose_a_column_that_the_site_ignores(federation):
    (federation.folder / "a.csv").write_text(TABLE)
    federation.server(TABLE_JOB)
    site = federation.site(
        "north", {"data": {"train": {"path": "a.csv", "label": "outcome", "ignore": ["age"]}}}
    )
    assert "column 'age'" in site.ends(2)


def test_a_script_with_another_model_is_refused(federation):
    server = federation.server(SCRIPT_JOB)
    federation.site("north", federation.script())
    wait_until(lambda: "north train 1" in federation.tasks())
    assert "of shape [5], and the model's is float64 of shape [4]" in federation.site(
        "east", federation.script(size=5)
    ).ends(2)
    server.says("'east' does not fit the job")


def test_status_and_metrics_show_the_round_and_each_sites_gpu(federation):
    port = free_port()
    cards = fake_gpus.install(federation.folder, BUILD, 32)
    site = federation.script(
        "if task.index == 0: import fake_gpus; fake_gpus.take(3)\nif task.round == 2: wait_for('go')"
    )
    server = federation.server(SCRIPT_JOB, "--metrics", f"127.0.0.1:{port}", clients=["north", 'e"ast'])
    federation.site("north", site, env=cards)
    federation.site('e"ast', site)
    wait_until(lambda: sum(task.endswith("train 2") for task in federation.tasks()) == 2)
    status = federation.status()
    assert (status["round"], status["rounds"], status["state"]) == (1, 3, "training")
    north, east = status["sites"]
    assert (north["devices"][0]["uuid"], north["used_gpu"], north["state"]) == (
        fake_gpus.uuid(0),
        True,
        "working",
    )
    assert (east["devices"][0]["kind"], east["used_gpu"], east["last_round"]) == ("cpu", False, 1)
    assert (
        "(used)"
        in covey(
            "status", federation.address, "--identity", federation.identity("auditor", "--operator")
        ).stdout
    )
    page = DIRECT.open(f"http://127.0.0.1:{port}/metrics").read().decode()
    samples = {
        (s.name, s.labels.get("site")): s.value
        for f in text_string_to_metric_families(page)
        for s in f.samples
    }
    assert (
        samples["covey_round", None]
        == samples["covey_site_connected", 'e"ast']
        == samples["covey_site_used_gpu", "north"]
        == 1
    )
    assert samples["covey_updates_counted_total", None] == 2
    (federation.folder / "go").touch()
    server.ends()
    assert summary(federation.run)["clients"]["north"]["gpus"] == [fake_gpus.uuid(0)]


def test_a_native_site_trains_on_its_gpu(federation):
    simulated = federation.simulate(NATIVE_JOB, clients=["north"], precision="fp32")
    server = federation.server(NATIVE_JOB, clients=["north"], precision="fp32")
    federation.site("north", {"data": SYNTHETIC, "device": "cuda"}, env=stand_in())
    server.ends()
    assert summary(federation.run)["clients"]["north"]["used_gpu"] is True
    assert_same_model(federation.run, simulated)


def test_a_site_that_stays_serves_the_next_job(federation):
    site = federation.site("north", None, "--stay")
    federation.server(NATIVE_JOB, clients=["north"]).ends()
    for number, (keys, expected) in enumerate(
        [
            ({"clients": ["east"]}, "does not list the site"),
            ({"data": {"shape": [5], "classes": 3}}, "waiting for another job"),
        ]
    ):
        federation.run = federation.folder / f"run-{number}"
        server = federation.server(NATIVE_JOB, **keys)
        site.says(expected)
        server.kill()
    federation.run = federation.folder / "last"
    federation.server(NATIVE_JOB, clients=["north"], model="mlp").ends()
    assert site.is_running
    models = [
        weights(folder)
        for folder in (file.parent for file in federation.folder.glob("runs/*/model.safetensors"))
    ]
    assert sorted(len(model) for model in models) == [2, 6]


def test_loopback_needs_no_server(federation):
    folder = federation.folder
    (folder / "a.csv").write_text(TABLE)
    site = federation.write("site.yaml", {"data": {"train": {"path": "a.csv", "label": "outcome"}}})
    assert "trained on 3 examples" in covey("site", site, "--loopback").stdout
    assert json.loads(covey("data", site, "--json").stdout)["clients"] == 1
    assert "GPU used: yes" in covey("site", site, "--loopback", env=stand_in()).stdout
    job = federation.write("job.yaml", {key: TABLE_JOB[key] for key in TABLE_JOB if key != "clients"})
    tiny = ["--set", "allow.min_examples=3"]
    assert "trained on 3 examples" in covey("site", site, "--loopback", "--job", job, *tiny).stdout
    job = federation.write(
        "job.yaml", {**TABLE_JOB, "data": {"features": ["age", "bmi"], "classes": ["well", "ill"]}}
    )
    assert "no column 'bmi'" in refusal("site", site, "--loopback", "--job", job)
    output = covey(
        "site", federation.write("site.yaml", federation.script()), "--loopback", cwd=folder
    ).stdout
    assert "trained on 1 example" in output and "GPU used: no" in output
    assert not (folder / "runs").exists()


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"clients": None}, "clients: is required"),
        ({"data": {"classes": 3}}, "data.shape is required"),
        ({"data": {"shape": [3]}}, "data.classes is required"),
        ({"data": {"shape": [3], "classes": 2, "missing": "median"}}, "is no sum over sites"),
        ({"round": {"quorum": 4}}, "a quorum of 4"),
        ({"round": {"quorum": 2}, "privacy": {"clip": 1}}, "would void the privacy guarantee"),
        ({"clients": ["n" * 65]}, "cannot be a site's name"),
    ],
)
def test_a_job_that_cannot_be_federated_leaves_no_folder(federation, keys, expected):
    assert expected in federation.server(NATIVE_JOB, waits=False, **keys).ends(2)
    assert not federation.run.exists()


def test_a_port_in_use_leaves_no_folder(federation):
    federation.server(NATIVE_JOB)
    federation.run = federation.folder / "second"
    assert "Address already in use" in federation.server(NATIVE_JOB, waits=False).ends(2)
    assert not federation.run.exists()


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (NATIVE_JOB, "belongs in the job"),
        ({"device": "cpu"}, "expected `data` or `trainer`"),
        ({"data": {"train": "a", "partition": {"clients": 2}}}, "no `partition`"),
        ({"trainer": {"comand": "x"}}, "did you mean 'trainer.command'"),
    ],
)
def test_a_bad_site_file_is_refused_before_any_connection(federation, content, expected):
    assert expected in federation.site("north", content).ends(2)


def test_clients_names_and_orders_a_simulations_clients(federation):
    data = uneven_data(federation.folder)
    run = federation.simulate(NATIVE_JOB, data=data, clients=["south", "north"])
    assert metrics(run)[0]["clients"] == ["south", "north"]
    job = federation.write("job.yaml", {**NATIVE_JOB, "data": {"train": "test.npz"}, "clients": 2})
    assert json.loads(covey("data", job, "--json").stdout)["sizes"] == {"site-1": 15, "site-2": 15}
    job = federation.write("job.yaml", {**NATIVE_JOB, "data": data, "clients": ["west"]})
    assert "the data has no client 'west'; it has east, north, south" in refusal("run", job)


def test_a_simulations_own_job_file_runs_at_the_hospitals(federation):
    covey("run", ROOT / "examples/hospitals.yaml", "--out", federation.folder / "simulated")
    names = metrics(federation.folder / "simulated")[0]["clients"]
    flags = ["--ca", federation.ca, "--listen", f"127.0.0.1:{federation.port}", "--out", federation.run]
    server = federation.start("server", "simulated/job.yaml", "--set", f"clients={names}", *flags)
    for name in names:
        federation.site(
            name,
            {
                "data": {
                    "train": {"path": f"{ROOT}/examples/hospitals/train/{name}.csv", "label": "diagnosis"}
                }
            },
        )
    server.ends()
    assert_same_model(federation.run, federation.folder / "simulated")
