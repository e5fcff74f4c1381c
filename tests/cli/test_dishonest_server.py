"""A server that breaks the rules of a masked sum learns no site's update."""

import sys

import numpy as np
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import x25519
from masking_server import MaskingServer

from harness import PATIENCE, covey

FIVE = ["a", "b", "c", "d", "e"]
SIZE = 4096


# Its update is its index + 1 everywhere, from one example.
SCRIPT = f"""\
import numpy as np
import covey

for task in covey.tasks({{"w": np.zeros({SIZE})}}):
    task.reply({{"w": task.weights["w"] + task.index + 1}}, examples=1)
"""


def start_site(federation, name):
    (federation.folder / f"{name}.py").write_text(SCRIPT)
    return federation.site(name, {"trainer": {"command": [sys.executable, "-B", f"{name}.py"]}}, label=name)


def start(federation, names, **options):
    server = MaskingServer(federation, names, SIZE, **options)
    server.sites = {name: start_site(federation, name) for name in names}
    return server.await_sites()


def is_noise(words):
    """A constant update has a few values. Each byte of a masked one takes all its 256 about equally often."""
    counts = np.bincount(np.ascontiguousarray(words[-SIZE:]).view(np.uint8), minlength=256)
    return np.sum((counts - SIZE / 64) ** 2 / (SIZE / 64)) < 450


def refuse(replies, words):
    replies = list(replies.values()) if isinstance(replies, dict) else replies
    assert replies and all(isinstance(reply, str) and words in reply for reply in replies), replies


def test_an_honest_server_gets_the_sum_of_the_survivors_and_no_more(federation):
    with start(federation, FIVE) as server:
        server.share(server.open())
        server.upload()
        # It has all five uploads, and says that the third never came.
        survivors = [0, 1, 3, 4]
        revealed = server.reveal(server.confirm(survivors))
        bare = [
            server.without_own_mask(place, revealed) - server.pair_mask(2, place, revealed)
            for place in survivors
        ]
        assert list(server.as_update(np.sum(bare, 0, np.uint32))) == [1 + 2 + 4 + 5] * SIZE
        assert all(map(is_noise, [*server.words, *bare, bare[0] + bare[1] + bare[2]]))
        # With the third's mask key it can take off that site's pair masks, and its own mask remains.
        assert is_noise(
            server.words[2]
            + np.sum([server.pair_mask(2, place, revealed) for place in survivors], 0, np.uint32)
        )


def test_swapped_keys_are_refused(federation):
    with start(federation, FIVE[:3]) as server:
        for field in ("mask_key", "cipher_key"):
            roster = server.open()
            public = x25519.X25519PrivateKey.generate().public_key()
            setattr(
                roster.adverts[1],
                field,
                public.public_bytes(serialization.Encoding.Raw, serialization.PublicFormat.Raw),
            )
            refuse(server.share(roster), "'b' did not sign its keys")
        earlier = server.open()
        roster = server.open()
        roster.adverts[2].CopyFrom(earlier.adverts[2])
        refuse(server.share(roster), "'c' did not sign its keys")
        # A refusal ends the attempt.
        assert server.share(server.open(), ["a"]) and all(
            reply.is_lost for reply in server.confirm([0]).values()
        )


def test_a_roster_must_have_three_sites_of_the_job(federation):
    with start(federation, FIVE[:4]) as server:
        refuse(server.share(server.open(["a", "b"])), "the roster has 2 sites, and the sum needs 3")
        roster = server.open(["a", "b"])
        roster.adverts.append(roster.adverts[1])
        refuse(server.share(roster), "'b' twice")
        outsider = server.open().adverts[3]
        roster = server.open(FIVE[:3])
        roster.adverts.append(outsider)
        refuse(server.share(roster), "'d' twice, or outside the round's cohort")


def test_a_peer_that_the_authority_mints_is_refused_once_its_name_is_pinned(federation):
    with start(federation, FIVE[:3]) as server:
        server.share(server.open())
        pins = {
            covey("pins", "--identity", federation.folder / name).stdout.splitlines()[-1] for name in "abc"
        }
        assert len(pins) == 1
        server.sites["c"].kill()
        (federation.folder / "c").rename(federation.folder / "true-c")
        start_site(federation, "c")
        refuse(
            server.await_sites("c").share(server.open())[:2],
            "the key of 'c' is not the one that it has pinned",
        )
        assert "covey pins --identity DIR --forget c" in server.sites["a"].log
        covey("pins", "--identity", federation.folder / "a", "--forget", "c")
        first, second, _ = server.share(server.open())
        assert len(first.shares) == 3 and "pinned" in second


def test_two_lists_of_survivors_unmask_nothing(federation):
    with start(federation, FIVE) as server:
        server.share(server.open())
        server.upload()
        signed = server.confirm([0, 1, 2, 3, 4], [0, 1, 4]) | server.confirm([0, 1, 2, 3], [2, 3])
        refuse(server.reveal(signed), "have signed the same survivors")


def test_a_round_is_never_summed_again_without_a_site_even_after_a_crash(federation):
    with start(federation, FIVE) as server:
        server.share(server.open())
        server.upload()
        assert len(server.reveal(server.confirm(range(5)))[0].shares) == 5
        for name in FIVE:
            server.sites[name].kill()
            start_site(federation, name)
        server.await_sites().share(server.open(FIVE[:4]))
        assert list(server.opened["a"].signed_before) == FIVE
        server.upload()
        refuse(server.confirm(range(4)), "already signed a list of survivors for round 1")


def test_too_few_survivors_are_refused(federation):
    with start(federation, FIVE) as server:
        server.share(server.open())
        server.upload()
        refuse(server.confirm([0, 1, 2]), "the survivors are 3 sites, and the sum needs 4")
        refuse(server.confirm([0, 1, 2, 3], [4]), "leave this site out")


def test_different_models_are_refused(federation):
    with start(federation, FIVE[:3]) as server:
        refuse(
            server.share(server.open(model_for=lambda name: name == "a")),
            "did not sign its keys for this round",
        )


@pytest.mark.parametrize(
    "plan",
    [
        {"sharing": {"weighs_by_examples": False}},
        {"settings": "{name: trial, rounds: 9, trainer: {config: {lr: 0}}}"},
    ],
)
def test_the_others_cannot_be_told_to_count_for_nothing(federation, plan):
    with start(federation, FIVE[:3], plan_for=lambda name: {} if name == "a" else plan) as server:
        refuse(server.share(server.open()), "did not sign its keys for this round")


def test_a_unit_in_which_some_updates_would_vanish_is_refused(federation):
    with start(federation, FIVE[:3]) as server:
        for factor, words in ((2**-40, 1), (2**30, 1), (2, 2)):
            server.share(server.open())
            sizes = server.sum_of_sizes()
            # The last case keeps the tag in proportion.
            scaled = [
                int(int.from_bytes(sizes[at : at + 32], "little") * factor) % 2**256 for at in (0, 32)[:words]
            ]
            forged = b"".join(number.to_bytes(32, "little") for number in scaled) + sizes[32 * words :]
            refuse(server.upload(forged), "the sum of sizes is not that of the roster's sites")
            assert not any(map(len, server.words))


def test_a_round_is_not_summed_again_with_one_sites_state_changed(federation):
    with start(federation, FIVE[:3]) as server:
        server.share(server.open(round=2, last_counted=1))
        server.upload()
        server.share(server.open(round=2, last_counted=0))
        refuse(server.upload(), "already masked round 2 from another state")


def test_an_unmasked_update_is_refused(federation):
    with start(federation, FIVE[:3]) as server:
        server.order("a", kind="TRAIN", model_checksum=server.set_model("a", 0))
        assert "asked for an unmasked answer" in server.sites["a"].ends(2)
        server.open(["b"])
        server.order("b", kind="WEIGHTS", round=0)
        assert not any(server.answers["b"].get(timeout=PATIENCE)[1])
        server.order("c", kind="TRAIN", round=10, model_checksum=server.set_model("c", 0))
        assert "asked for round 10" in server.sites["c"].ends(2)
        assert all(answers.empty() for answers in server.answers.values())


def test_under_privacy_the_only_sum_has_all_the_noise(federation):
    opening = {"clip": 2, "noise": 0.03}
    with start(
        federation,
        FIVE[:4],
        plan_for=lambda name: {
            "sharing": {"noise_multiplier": 0.015, "clip": 2, "weighs_by_examples": False}
        },
    ) as server:
        server.share(server.open(opening=opening))
        assert not server.roster.fields
        server.upload()
        refuse(server.confirm([0, 1, 2]), "the survivors are 3 sites, and the sum needs 4")
        server.share(server.open(opening=opening))
        server.upload()
        revealed = server.reveal(server.confirm(range(4)))
        total = server.as_update(
            np.sum([server.without_own_mask(place, revealed) for place in range(4)], 0, np.uint32)
        )
        assert total.mean() == pytest.approx(4 * 2 / np.sqrt(SIZE), abs=0.003)
        assert total.std() == pytest.approx(0.03, rel=0.06)
        # A site that was never asked to sign could be put in one sum after another.
        server.share(server.open(opening=opening, round=3))
        server.upload()
        refuse(server.reveal(server.confirm(range(4), [1, 2, 3])), "only 3 of the 4 sites needed have signed")
        # Fresh noise on the same sum would average out.
        server.share(server.open(opening=opening))
        server.upload()
        refuse(server.confirm(range(4)), "already signed")
        server.order(
            "a",
            kind="TRAIN",
            round=2,
            model_checksum=server.set_model("a", 0),
            masking=server.steps.MaskOrder(
                opening={"cohort": FIVE[:4], "tensors": ["w"], "clip": 2, "noise": 0.02}
            ).SerializeToString(),
        )
        assert "cohort or noise is not that of the job" in server.sites["a"].ends(2)
