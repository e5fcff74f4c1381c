from harness import metrics
from manual import WITH_THIS_PYTHON, block, like_checkout, on_loopback, run_in_bash


def test_the_example_learns_at_two_sites(tmp_path):
    authority, invite, server, site = (
        line.split("#")[0] for line in block("docs/moving.md", "openfl").splitlines()
    )
    script = f"{authority}\n{server} --out run &\nserver=$!\n"
    for name in ("board-1", "board-2"):
        script += (
            site.replace(" me ", f" {name} ").replace("TOKEN", f"$({invite.replace('board-1', name)})")
            + "&\n"
        )
    run_in_bash(on_loopback(f"{script}wait $server"), like_checkout(tmp_path), WITH_THIS_PYTHON)
    assert metrics(tmp_path / "run")[-1]["test"]["accuracy"] > 0.9
