"""Thousands of sites in one process. Each only joins, with a connection and a certificate of its own."""
# mypy: disable-error-code="import-not-found,import-untyped"

import contextlib
import datetime
import resource
from collections.abc import Iterator

import grpc
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from deployment import Deployment


@contextlib.contextmanager
def joined_sites(deployment: Deployment, count: int) -> Iterator[None]:
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    root = (deployment.folder / "ca/ca.pem").read_bytes()
    signer = serialization.load_pem_private_key((deployment.folder / "ca/ca-key.pem").read_bytes(), None)
    key, pem = ec.generate_private_key(ec.SECP256R1()), serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(1)
    issuer = x509.load_pem_x509_certificate(root).subject
    options = [("grpc.enable_http_proxy", 0), ("SingleThreadedUnaryStream", 1)]
    with contextlib.ExitStack() as channels:
        calls = []
        for number in range(1, count + 1):
            name = x509.Name.from_rfc4514_string(f"CN=site-{number},OU=site")
            certificate = x509.CertificateBuilder(
                issuer, name, key.public_key(), number, now - day, now + day
            ).sign(signer, hashes.SHA256())
            credentials = grpc.ssl_channel_credentials(root, secret, certificate.public_bytes(pem))
            channel = channels.enter_context(grpc.secure_channel(deployment.address, credentials, options))
            calls.append(
                channel.unary_stream("/covey.wire.Federation/Join")(b"", metadata=[("covey-protocol", "1")])
            )
            next(calls[-1])
        yield
