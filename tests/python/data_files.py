"""Writes data sets in the formats that Covey reads, as the programs that own those formats do."""

import io
import json
import sqlite3
import struct
import tempfile
from contextlib import closing

import numpy as np
from PIL import Image

from harness import covey, write_job


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)


def job_on(folder, files, data, **keys):
    folder.mkdir(exist_ok=True)
    write_files(folder, files)
    return write_job(folder, data=data, **keys)


def described(job, *flags):
    return json.loads(covey("data", job, "--json", *flags).stdout)


def run_of(job):
    covey("run", job, "--out", job.parent / "run")
    return job.parent / "run"


def npz(save=np.savez, **arrays):
    buffer = io.BytesIO()
    save(buffer, **arrays)
    return buffer.getvalue()


def table(rows, delimiter=",", end="\n"):
    return "".join(delimiter.join(map(str, row)) + end for row in rows)


def image(pixels, kind="png", mode=None, **options):
    """`pixels` is channels-last."""
    buffer = io.BytesIO()
    picture = Image.fromarray(pixels)
    (picture.convert(mode) if mode else picture).save(buffer, kind, **options)
    return buffer.getvalue()


def cifar_batch(x, *labels):
    return np.column_stack([*labels, x.reshape(len(x), -1)]).astype(np.uint8).tobytes()


def leaf(x, y, client, **replaced):
    users = list(dict.fromkeys(client.tolist()))
    data = {user: {"x": x[client == user].tolist(), "y": y[client == user].tolist()} for user in users}
    sizes = [len(data[user]["y"]) for user in users]
    return json.dumps({"users": users, "num_samples": sizes, "user_data": data, **replaced})


def varint(number):
    number %= 2**64
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + varint(number // 128)


def field(number, content):
    return varint(number * 8 + 2) + varint(len(content)) + content


def tf_feature(value, packed):
    if isinstance(value, str):
        return field(1, field(1, value.encode()))
    values = np.ravel(value)
    if values.dtype.kind == "f":
        kind, tag, parts = 2, b"\x0d", [struct.pack("<f", number) for number in values]
    else:
        kind, tag, parts = 3, b"\x08", [varint(number) for number in values.tolist()]
    return field(kind, field(1, b"".join(parts)) if packed else b"".join(tag + part for part in parts))


def tf_example(packed=True, **features):
    entries = [field(1, name.encode()) + field(2, tf_feature(features[name], packed)) for name in features]
    return field(1, b"".join(field(1, entry) for entry in entries))


def tff_rows(split, client, packed=True, **features):
    return [
        (split, str(owner), tf_example(packed, **{name: values[i] for name, values in features.items()}))
        for i, owner in enumerate(client)
    ]


def database(script, rows=()):
    with tempfile.NamedTemporaryFile() as file, closing(sqlite3.connect(file.name)) as connection:
        connection.executescript(f"PRAGMA synchronous = OFF; {script}")
        for row in rows:
            connection.execute("INSERT INTO examples VALUES (?, ?, ?)", row)
        connection.commit()
        return file.read()


def tff(rows, page_size=4096):
    schema = "CREATE TABLE examples (split_name TEXT, client_id TEXT, serialized_example_proto BLOB)"
    return database(f"PRAGMA page_size = {page_size}; {schema}", rows)
