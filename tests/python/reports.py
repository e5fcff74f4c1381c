"""Runs whose reports have something in every section."""

import json

from harness import covey, write_job

HOSTILE = "<script>alert(1)</script>"


def table_run(folder, *flags):
    """Three clients of 2, 4 and 6 rows. The first diverges, and it and a class have hostile names."""
    rows = [f"{HOSTILE},{'1e30' if index else '-1e30'},a" for index in range(2)]
    rows += [f"b'><img src=x>,{index},{'a' if index else '</svg>'}" for index in range(4)]
    rows += [f"c,{-index},</svg>" for index in range(6)]
    (folder / "table.csv").write_text("\n".join(["site,x,y", *rows]))
    (folder / "test.csv").write_text("\n".join(["site,x,y", *rows[2:]]))
    train, test = ({"path": name, "label": "y", "client": "site"} for name in ("table.csv", "test.csv"))
    job = write_job(
        folder, rounds=12, data={"train": train, "test": test}, local={"batch": 1}, evaluate={"every": 4}
    )
    covey("run", job, "--out", folder / "run", *flags)
    return folder / "run"


def long_run(folder, rounds):
    """A log as 100,000 real rounds leave, with one spike in its loss."""
    folder.mkdir()
    with open(folder / "metrics.jsonl", "w") as log:
        for number in range(1, rounds + 1):
            train = {"loss": 77 if number == rounds // 3 else 1 + 10 / number**0.5, "accuracy": 0.5}
            line = {"round": number, "seconds": 0.001, "clients": ["a", "b"], "dropped": {}, "train": train}
            print(json.dumps(line), file=log)
    return folder
