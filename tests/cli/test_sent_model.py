"""What a server sends of an exported model: the graph and its constants, and nothing else."""

import json
import shutil
import zipfile

import numpy as np
import pytest

from fake_peers import FakeSite, messages
from harness import covey, model_bytes
from model_trial import STORED, Trial

SECRET = b"PATIENT-0451"


def sent_archive(federation, job):
    """Its path, once a site has fetched it."""
    server = federation.server(job, clients=["north"])
    site, wire = FakeSite(federation, federation.identity("north")).join(), messages()
    _, *rest = site.call("unary_stream", "Fetch", wire.Wanted(graph=wire.Empty(), instance=1), wire.Download)
    server.kill()
    (federation.folder / "sent.pt2").write_bytes(b"".join(message.chunk.data for message in rest))
    return federation.folder / "sent.pt2"


def with_secrets(source, target):
    """Puts SECRET wherever PyTorch puts a user's data, code or paths, and where a later version might."""
    with zipfile.ZipFile(source) as archive:
        members = {name.partition("/")[2]: archive.read(name) for name in archive.namelist()}
    text, graph_file, config_file = (
        SECRET.decode(),
        "models/model.json",
        "data/weights/model_weights_config.json",
    )
    model, config = json.loads(members[graph_file]), json.loads(members[config_file])
    module = model["graph_module"]
    model["guards_code"] = module["metadata"] = module["graph"]["later"] = [text]
    for node in module["graph"]["nodes"]:
        stack = node["metadata"]["nn_module_stack"].replace("torch.nn", text)
        node["metadata"] = {
            "stack_trace": f'File "/home/{text}/net.py"',
            "nn_module_stack": stack,
            "custom": text,
        }
    message = {"name": "assert_msg", "arg": {"as_string": text}}
    check = {
        "target": "torch.ops.aten._assert_scalar.default",
        "inputs": [message],
        "outputs": [],
        "metadata": {},
    }
    module["graph"]["nodes"].append(check)

    # Every tensor becomes a view of a larger storage.
    for entry in config["config"].values():
        name = "data/weights/" + entry["path_name"]
        members[name] = SECRET + members[name] + SECRET
        entry["tensor_meta"]["storage_offset"] = {"as_int": len(SECRET) // 4}
    meta = {
        "dtype": 1,
        "sizes": [{"as_int": len(SECRET)}],
        "strides": [{"as_int": 1}],
        "storage_offset": {"as_int": 0},
    }
    config["config"]["rows"] = {"path_name": "rows", "use_pickle": False, "tensor_meta": meta}
    unused = {"buffer": {"arg": {"name": "b_rows"}, "buffer_name": "rows", "persistent": False}}
    module["signature"]["input_specs"].insert(0, unused)

    members |= {graph_file: json.dumps(model), config_file: json.dumps(config)}
    members |= dict.fromkeys(["data/weights/rows", "data/sample_inputs/model.pt", "extra/notes"], SECRET)
    with zipfile.ZipFile(target, "w") as archive:
        for name, content in members.items():
            archive.writestr(f"{text}/{name}", content)
        archive.comment = SECRET


def test_no_sample_source_path_or_spare_storage_is_sent_or_stored(federation):
    folder, trial = federation.folder, Trial.load(STORED / "steps.npz")
    with_secrets(STORED / "steps.pt2", folder / "net.pt2")
    sent = sent_archive(federation, json.loads(trial.write(folder, "net.pt2").read_text()))
    with zipfile.ZipFile(sent) as archive:
        assert not any(SECRET in archive.read(name) for name in archive.namelist())
    assert not any(
        SECRET in file.read_bytes() for file in [sent, *federation.run.rglob("*")] if file.is_file()
    )

    shutil.rmtree(federation.run)
    np.savez(folder / "start.npz", **trial.start)
    covey("run", trial.write(folder, sent, init="start.npz"), "--out", folder / "run")
    trial.check(folder / "run", 1e-4)


@pytest.mark.parametrize(
    "name", ["arithmetic", "curves", "in-place", "regions", "shared-and-frozen", "signals", "views"]
)
def test_what_is_sent_trains_to_the_same_bytes(federation, name):
    folder, trial = federation.folder, Trial.load(STORED / f"{name}.npz")
    job = trial.write(folder, STORED / f"{name}.pt2")
    covey("run", job, "--out", folder / "whole")
    sent = sent_archive(federation, json.loads(job.read_text()))
    np.savez(folder / "start.npz", **trial.start)
    covey("run", trial.write(folder, sent, init="start.npz"), "--out", folder / "sent")
    assert model_bytes(folder / "sent") == model_bytes(folder / "whole")
