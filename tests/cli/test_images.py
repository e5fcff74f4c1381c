"""Images give the pixels that a viewer shows, as Pillow works them out."""

from io import BytesIO

import numpy as np
import pytest
from PIL import Image, ImageOps

from data_files import described, image, job_on, npz, run_of
from harness import assert_same_model, covey, model_bytes, refusal

COLOUR = np.random.RandomState(0).randint(0, 256, (8, 6, 6, 3)).astype(np.uint8)
GREY = COLOUR[..., 0]
Y = np.arange(8) % 2


def folder_job(folder, contents, extension, **data):
    files = {f"d/a/{Y[i]}/{i}{extension}": content for i, content in enumerate(contents)}
    return job_on(folder, files, {"train": "d", **data})


def run_on_arrays(folder, x, **data):
    return run_of(
        job_on(folder / "arrays", {"a": npz(x=np.array(x), y=Y, client=["a"] * 8)}, {"train": "a", **data})
    )


@pytest.mark.parametrize("pixels", [COLOUR, GREY], ids=["colour", "grey"])
@pytest.mark.parametrize(
    ("extension", "kind", "options"),
    [
        (".tif", "tiff", {}),
        (".TIFF", "tiff", {"compression": "tiff_lzw"}),
        (".tif", "tiff", {"compression": "tiff_adobe_deflate"}),
        (".webp", "webp", {"lossless": True}),
        (".bmp", "bmp", {}),
        (".jfif", "png", {}),
        ("", "png", {}),
    ],
)
def test_every_format_gives_the_same_pixels(tmp_path, pixels, extension, kind, options):
    job = folder_job(tmp_path, [image(each, kind, **options) for each in pixels], extension)
    assert model_bytes(run_of(job)) == model_bytes(run_on_arrays(tmp_path, pixels))


@pytest.mark.parametrize(
    ("kind", "options"), [("jpeg", {}), ("png", {}), ("webp", {"lossless": True}), ("tiff", {})]
)
def test_photographs_are_turned_upright(tmp_path, kind, options):
    contents, expected = [], []
    for orientation, pixels in enumerate(COLOUR, 1):
        exif = Image.Exif()
        exif[0x0112] = orientation
        pixels = pixels[:5] if orientation < 5 else pixels[:, :5]
        tag = {"tiffinfo": dict(exif)} if kind == "tiff" else {"exif": exif}
        contents.append(image(pixels, kind, **tag, **options))
        stored = Image.open(BytesIO(contents[-1] if kind == "jpeg" else image(pixels, exif=exif)))
        expected.append(np.array(ImageOps.exif_transpose(stored)))
    assert model_bytes(run_of(folder_job(tmp_path, contents, f".{kind}"))) == model_bytes(
        run_on_arrays(tmp_path, expected)
    )


@pytest.mark.parametrize("kind", ["png", "tiff"])
@pytest.mark.parametrize("bits", [8, 10, 12, 16])
def test_16_bits_are_scaled_by_those_in_use(tmp_path, kind, bits):
    largest = 2**bits - 1
    pixels = (GREY / 255 * largest).round().astype(np.uint16)
    pixels[0, 0, 0] = 65535
    job = folder_job(tmp_path, [image(each, kind) for each in pixels], f".{kind}")
    assert described(job)["train"]["divisor"] == largest
    assert_same_model(run_of(job), run_on_arrays(tmp_path, pixels / largest), 1e-5)


def test_test_images_take_the_training_images_scale(tmp_path):
    folder_job(tmp_path / "dim", [image(each.astype(np.uint16)) for each in GREY], ".png")
    job = folder_job(tmp_path, [image(each.astype(np.uint16) * 4) for each in GREY], ".png", test="dim/d")
    assert described(job)["test"]["divisor"] == 1023


@pytest.mark.parametrize(("ink", "expected"), [(0, 255 - GREY), (255, GREY)], ids=["black", "white"])
@pytest.mark.parametrize("kind", ["png", "tiff"])
def test_ink_in_the_alpha_channel_shows(tmp_path, kind, ink, expected):
    contents = [image(np.dstack([np.full((6, 6, 3), ink, np.uint8), alpha]), kind) for alpha in GREY]
    job = folder_job(tmp_path, contents, f".{kind}", shape=[1, 6, 6])
    assert model_bytes(run_of(job)) == model_bytes(run_on_arrays(tmp_path, expected))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("x.gif", image(GREY[0], "gif"), "x.gif is a kind of image that Covey does not read"),
        ("x.tif", image(GREY[0].astype(np.float32), "tiff"), "signed, fractional"),
        (
            "x.tif",
            image(GREY[0], "tiff", save_all=True, append_images=[Image.fromarray(GREY[1])]),
            "several pages",
        ),
        ("x.tif", image(GREY[0], "tiff")[:-9], "x.tif is damaged"),
        ("x.bmp", image(GREY[0], "bmp")[:-9], "x.bmp is damaged"),
        ("x.webp", image(GREY[0], "webp")[:-9], "x.webp is damaged"),
    ],
    ids=["gif", "floats", "pages", "short tiff", "short bmp", "short webp"],
)
def test_an_image_that_is_not_read_stops_the_job(tmp_path, name, content, cause):
    job = folder_job(tmp_path, map(image, GREY), ".png")
    (tmp_path / "d/a/0" / name).write_bytes(content)
    message = refusal("data", job)
    assert cause in message
    assert ("damaged" in message) == ("damaged" in cause)


def test_other_files_are_named(tmp_path):
    job = folder_job(tmp_path, map(image, GREY), ".png")
    for name in ("scan.raw", "Thumbs.db"):
        (tmp_path / "d/a/0" / name).write_text("?")
    assert "skipped scan.raw, as only" in covey("data", job).stderr


def test_a_shape_with_its_channels_last_is_read_so(tmp_path):
    expected = model_bytes(run_on_arrays(tmp_path, COLOUR))
    assert model_bytes(run_of(folder_job(tmp_path, map(image, COLOUR), ".png", shape=[6, 6, 3]))) == expected
    (tmp_path / "flat").mkdir()
    flat = run_on_arrays(tmp_path / "flat", COLOUR.reshape(8, -1), shape=[6, 6, 3])
    assert model_bytes(flat) == expected
    covey("run", flat / "job.yaml", "--out", tmp_path / "again")
    assert model_bytes(tmp_path / "again") == expected


def test_images_are_padded_with_their_own_background(tmp_path):
    # With the mean taken off, a page of 1 is a page of 0.
    ink = np.pad(GREY[:, 1:5, 1:5] / 256, [(0, 0), (1, 1), (1, 1)])
    (tmp_path / "white").mkdir()
    white = run_on_arrays(tmp_path / "white", 1 + ink, mean=1, augment={"pad": 2})
    assert model_bytes(white) == model_bytes(run_on_arrays(tmp_path, ink, augment={"pad": 2}))
    assert "fill: 1" in (white / "job.yaml").read_text()
