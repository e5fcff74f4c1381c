"""Writes the fuzzer's seeds for the data formats: PYTHONPATH=tests/python python3 tests/fuzz/make_seeds.py"""

import gzip
import io
import json
import lzma
import struct
from pathlib import Path

import numpy as np

from data_files import cifar_batch, image, leaf, npz, tff, tff_rows, write_files

PIXELS = np.random.RandomState(0).randint(0, 256, (9, 10, 3)).astype(np.uint8)
X = PIXELS[:4, :2, :2]
Y = np.arange(4) % 3
CLIENT = np.array(["a", "a", "bé", "bé"])


def saved(save, *arrays, **named):
    buffer = io.BytesIO()
    save(buffer, *arrays, **named)
    return buffer.getvalue()


def safetensors():
    header = {
        "__metadata__": {"round": "1"},
        "a": {"dtype": "F32", "shape": [2, 2], "data_offsets": [0, 16]},
        "b": {"dtype": "I64", "shape": [], "data_offsets": [16, 24]},
    }
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + bytes(range(24))


IDX = struct.pack(">xxBB3I", 8, 3, *X.shape) + X.tobytes()
DATABASE = tff(tff_rows("train", CLIENT, image=X, label=Y), page_size=512)
TABLE = 'Title,,,\nage,"dose, mg",Client,label\n61,1.5,"a ""b""",ill\n47,?,c,well\n\n35,2e1,c,ill\n'
WORDS = "id,ward,smoker,day,label\n1,icu,Y,13/01/2024,a\n2,Icu,n,01/02/2024 10:30,b\n3,day,-,,a\n"

SEEDS = {
    "idx/plain": IDX,
    "idx/floats.gz": gzip.compress(struct.pack(">xxBBI2f", 13, 1, 2, 0.5, 1), mtime=0),
    "npy/columns.npy": saved(np.save, np.asfortranarray(X.astype(">f2"))),
    "npy/text.npy": saved(np.save, CLIENT),
    "npz/stored.npz": npz(x=X, y=Y, client=CLIENT),
    "npz/compressed.npz": saved(np.savez_compressed, x=X / 255, y=CLIENT),
    "safetensors/two.safetensors": safetensors(),
    "tff/images.sqlite": DATABASE,
    "tff/unpacked.sqlite": tff(tff_rows("all", CLIENT, False, x=X / 255, y=CLIENT), page_size=512),
    "tff/images.sqlite.lzma": lzma.compress(DATABASE, lzma.FORMAT_ALONE, preset=0),
    "tff/images.sqlite.xz": lzma.compress(DATABASE, preset=0),
    "leaf/nested.json": leaf(X, Y.astype(float), CLIENT),
    "leaf/text.json": leaf(X[:, 0], CLIENT, CLIENT),
    "cifar/data_batch_1.bin": cifar_batch(np.zeros((1, 3072)), Y[:1]),
    "cifar/train.bin": cifar_batch(np.zeros((1, 3072)), Y[:1], Y[:1]),
    "images/colour.png": image(PIXELS, mode="RGBA"),
    "images/bits.png": image(PIXELS, mode="1"),
    "images/colour.jpg": image(PIXELS, "jpeg", optimize=True),
    "images/progressive.jpg": image(PIXELS, "jpeg", "L", progressive=True),
    "images/inks.jpg": image(PIXELS, "jpeg", "CMYK", optimize=True),
    "images/colour.tif": image(PIXELS, "tiff", compression="tiff_lzw"),
    "images/deep.tif": image(PIXELS[..., 0].astype(np.uint16) * 4, "tiff"),
    "images/colour.webp": image(PIXELS, "webp", lossless=True),
    "images/colour.bmp": image(PIXELS, "bmp"),
    "table/words.csv": WORDS,
    "table/titled.csv": TABLE,
    "table/semicolons.csv": "1,5;2;TRUE;0\r\n-2,25;;false;1\r\n3;4;1;1\r\n",
    "table/utf16.tsv": "a\tb\ty\n1\t2.5\t0\n3\t4\t1\n".encode("utf-16"),
}

if __name__ == "__main__":
    write_files(Path(__file__).parent / "seeds", SEEDS)
