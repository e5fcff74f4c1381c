"""A server for masked sums, written from docs/masking.md, that leaves every order to a test."""

import hashlib
import itertools
import queue
import struct
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import xxhash
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import x25519
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from fake_peers import SERVICE, chunks, encoded, messages
from harness import PATIENCE, covey

PRIME = 2**61 - 1


def digest_of_all(*parts):
    parts = [part.encode() if isinstance(part, str) else part for part in parts]
    head = " ".join(map(str, [len(parts), *map(len, parts)])) + "\n"
    return hashlib.sha256(head.encode() + b"".join(parts)).digest()


def key_stream(seed, words):
    cipher = Cipher(algorithms.AES(seed), modes.CTR(bytes(16))).encryptor()
    return np.frombuffer(cipher.update(bytes(4 * words)), np.uint32)


def join_shares(shares):
    """From a share for each holder's place."""
    secret = b""
    for limb in range(5):
        value = 0
        for own, share in shares.items():
            term = struct.unpack("<5Q", share)[limb]
            for other in shares.keys() - {own}:
                term = term * (other + 1) * pow(other - own, -1, PRIME) % PRIME
            value += term
        secret += (value % PRIME).to_bytes(8, "little")[:7]
    return secret[:32]


class MaskingServer:
    """Its model is one tensor, `w`, of float64."""

    def __init__(self, federation, names, size, plan_for=lambda name: {}):
        self.wire, self.steps = messages(), messages("masking")
        self.names, self.size, self.plan_for = names, size, plan_for
        self.orders = {name: queue.Queue() for name in names}
        self.answers = {name: queue.Queue() for name in names}
        self.ready = {name: queue.Queue() for name in names}
        self.models, self.ids = {}, itertools.count(1)
        folder = federation.folder / "delegated"
        covey("ca", "delegate", federation.ca, "--out", folder, "--host", "localhost")
        own, root = (folder / "server-key.pem").read_bytes(), (folder / "ca.pem").read_bytes()
        key, certificate = own.split(b"-----BEGIN CERT")
        pair = key, b"-----BEGIN CERT" + certificate + root
        handlers = {
            "Join": grpc.unary_stream_rpc_method_handler(self.join, None, encoded),
            "Beat": grpc.stream_unary_rpc_method_handler(self.beat),
            "Fetch": grpc.unary_stream_rpc_method_handler(self.fetch, None, encoded),
            "Submit": grpc.stream_unary_rpc_method_handler(self.submit),
        }
        self.server = grpc.server(
            ThreadPoolExecutor(32), [grpc.method_handlers_generic_handler(SERVICE, handlers)]
        )
        self.server.add_secure_port(
            f"127.0.0.1:{federation.port}", grpc.ssl_server_credentials([pair], root, True)
        )
        self.server.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.server.stop(0).wait()

    @staticmethod
    def caller(call):
        return call.auth_context()["x509_common_name"][0].decode()

    def join(self, _hello, call):
        name = self.caller(call)
        orders = self.orders[name] = queue.Queue()
        call.add_callback(lambda: orders.put(None))
        changes = dict(self.plan_for(name))
        sharing = {"is_masked": True, "sites": self.names, "weighs_by_examples": True} | changes.pop(
            "sharing", {}
        )
        plan = {"run": "ab", "digest": 1, "settings": "{name: trial, rounds: 9}", "has_init": True} | changes
        places = {"index": self.names.index(name), "clients": len(self.names)}
        yield self.wire.Order(plan=self.wire.Plan(**plan, **places, heartbeat_seconds=10, sharing=sharing))
        yield from iter(orders.get, None)

    def beat(self, beats, call):
        if self.wire.Heartbeat.FromString(next(beats)).HasField("ready"):
            self.ready[self.caller(call)].put(True)
        return b""

    def fetch(self, _wanted, call):
        yield self.wire.Download(tensors=[{"name": "w", "dtype": "float64", "shape": [self.size]}])
        yield from (self.wire.Download(chunk=chunk) for chunk in chunks(self.models[self.caller(call)]))

    def submit(self, uploads, call):
        first, *rest = map(self.wire.Upload.FromString, uploads)
        self.answers[self.caller(call)].put((first.result, b"".join(each.chunk.data for each in rest)))
        return b""

    def await_sites(self, *names):
        for name in names or self.names:
            self.ready[name].get(timeout=PATIENCE)
        return self

    def order(self, name, **fields):
        task = {"id": next(self.ids), "round": 1, "chunk_bytes": 1 << 20, "last_counted": 0} | fields
        self.orders[name].put(self.wire.Order(task=task))

    def ask(self, name, order, **fields):
        """Returns the site's fault or its reply, and any words."""
        self.order(
            name, masking=self.steps.MaskOrder(**order).SerializeToString(), **{"kind": "MASK"} | fields
        )
        result, data = self.answers[name].get(timeout=PATIENCE)
        assert (result.examples, result.steps, result.metrics.count) == (0, 0, 0)
        return result.fault or self.steps.MaskReply.FromString(result.masking), np.frombuffer(data, np.uint32)

    def set_model(self, name, value):
        self.models[name] = np.full(self.size, value, np.float64).tobytes()
        return xxhash.xxh3_64_intdigest(self.models[name])

    def open(self, cohort=None, model_for=lambda name: 0, opening=None, **fields):
        """Returns the roster that an honest server would make."""
        cohort, serial = cohort or self.names, next(self.ids)
        order = {"opening": {"cohort": cohort, "tensors": ["w"]} | (opening or {})}
        self.opened = {
            name: self.ask(
                name,
                order,
                kind="TRAIN",
                serial=serial,
                model_checksum=self.set_model(name, model_for(name)),
                **fields,
            )[0]
            for name in cohort
        }
        return self.steps.Roster(
            adverts=[reply.advert for reply in self.opened.values()], fields=self.opened[cohort[0]].fields
        )

    def share(self, roster, names=None):
        self.roster, self.members = roster, names or list(self.opened)
        self.sealed = [self.ask(name, {"roster": roster})[0] for name in self.members]
        return self.sealed

    def sum_of_sizes(self):
        """The one tensor's bound and the tag are wide numbers, and the rest are words."""
        masked = [
            self.ask(name, {"shares": {"sealed": [reply.shares[place] for reply in self.sealed]}})[0].sizes
            for place, name in enumerate(self.members)
        ]
        wide = [
            sum(int.from_bytes(each[at : at + 32], "little") for each in masked) % 2**256 for at in (0, 32)
        ]
        counts = np.sum([np.frombuffer(each[64:], np.uint32) for each in masked], 0, np.uint32)
        return b"".join(number.to_bytes(32, "little") for number in wide) + counts.tobytes()

    def upload(self, sizes=None):
        self.sizes = sizes or self.sum_of_sizes()
        asked = [self.ask(name, {"sizes": {"sum": self.sizes}}) for name in self.members]
        self.words = [words for _, words in asked]
        return [reply for reply, _ in asked]

    def confirm(self, survivors, signers=None):
        order = {"survivors": {"places": survivors}}
        return {place: self.ask(self.members[place], order)[0] for place in signers or survivors}

    def reveal(self, signed, holders=None):
        signatures = [
            signed[place].signature if place in signed else b"" for place in range(len(self.members))
        ]
        order = {"consent": {"signatures": signatures}}
        return {place: self.ask(self.members[place], order)[0] for place in holders or signed}

    def without_own_mask(self, place, revealed):
        seed = join_shares({holder: reply.shares[place] for holder, reply in revealed.items()})
        return self.words[place] - key_stream(seed, len(self.words[place]))

    def pair_mask(self, dropped, survivor, revealed):
        """As the survivor has added it."""
        adverts = self.roster.adverts
        listed = [
            digest_of_all(each.chain, each.cipher_key, each.mask_key, each.signature) for each in adverts
        ]
        fields = [f"{field.size} {int(field.holds_counts)} {field.name}" for field in self.roster.fields]
        binding = digest_of_all("update", digest_of_all(str(len(adverts)), *listed, *fields), self.sizes)
        key = join_shares({holder: reply.shares[dropped] for holder, reply in revealed.items()})
        theirs = x25519.X25519PublicKey.from_public_bytes(adverts[survivor].mask_key)
        agreed = x25519.X25519PrivateKey.from_private_bytes(key).exchange(theirs)
        stream = key_stream(
            HKDF(hashes.SHA256(), 32, None, binding).derive(agreed), len(self.words[survivor])
        )
        return stream if survivor < dropped else -stream

    def as_update(self, words):
        bound = int.from_bytes(self.sizes[:32], "little") / 2**96
        return words[-self.size :].view(np.int32) * 2.0 ** (np.floor(np.log2(bound)) + 1 - 30)
