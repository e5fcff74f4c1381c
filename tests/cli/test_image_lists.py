"""Images with masks, and tables that list image files."""

import json

import numpy as np
import pytest
from PIL import Image

from harness import covey
from shares import assert_shares, job_of, refused, shares

RANDOM = np.random.default_rng(0)
PIXELS = RANDOM.integers(0, 256, (6, 8, 10), dtype="uint8")
MASKS = RANDOM.integers(0, 3, (6, 8, 10), dtype="uint8")
OWNERS = ["east"] * 3 + ["west"] * 3
ONE_CLIENT = {"partition": {"clients": 1}}


def save(path, array, palette=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    image = Image.fromarray(array)
    if palette:
        image.putpalette(palette)
    image.save(path)


def save_pairs(folder, image="{}/images/{}.png", mask="{}/masks/{}.png", masks=MASKS, palette=None):
    for number, owner in enumerate(OWNERS):
        save(folder / "set" / image.format(owner, number), PIXELS[number])
        save(folder / "set" / mask.format(owner, number), masks[number], palette)


@pytest.mark.parametrize(
    ("image", "mask", "palette"),
    [
        ("{}/images/{}.png", "{}/masks/{}.png", None),
        ("{}/Images/Case-{}.BMP", "{}/Labels/case_{}_mask.tif", None),
        ("{}/imagesTr/img{}.png", "{}/labelsTr/label{}.png", [0, 0, 0, 128, 0, 0, 0, 128, 0]),
    ],
)
def test_each_image_gets_its_mask(tmp_path, image, mask, palette):
    save_pairs(tmp_path, image, mask, palette=palette)
    assert_shares(shares(tmp_path, {"train": "set"}), PIXELS[:, None], MASKS, OWNERS)


@pytest.mark.parametrize(
    ("masks", "palette"),
    [
        (MASKS > 0, None),
        ((MASKS > 0).astype("uint8") * 255, None),
        (((MASKS > 0).astype("uint8") * 255)[..., None].repeat(3, -1), None),
        ((MASKS == 0).astype("uint8"), [255, 255, 255, 0, 0, 0]),
    ],
)
def test_white_on_black_is_class_1(tmp_path, masks, palette):
    save_pairs(tmp_path, masks=masks, palette=palette)
    assert_shares(shares(tmp_path, {"train": "set"}), PIXELS[:, None], MASKS > 0, OWNERS)


def test_white_that_the_loss_ignores_is_no_class(tmp_path):
    masks = (MASKS > 0).astype("uint8") * 255
    save_pairs(tmp_path, masks=masks)
    assert_shares(
        shares(tmp_path, {"train": "set"}, loss={"kind": "cross_entropy", "ignore": 255}),
        PIXELS[:, None],
        masks,
        OWNERS,
    )


def test_a_mask_is_scaled_with_its_image_and_never_blended(tmp_path):
    save_pairs(tmp_path)
    data = {"train": {"x": "set/east/images", "y": "set/east/masks"}, "shape": [1, 16, 16], **ONE_CLIENT}
    np.testing.assert_array_equal(
        shares(tmp_path, data)["0"]["y"], MASKS[:3, :, 1:9].repeat(2, 1).repeat(2, 2)
    )


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda east: (east / "masks/1.png").unlink(), "images/1.png has no mask"),
        (lambda east: (east / "images/1.png").unlink(), "masks/1.png has no image"),
        (lambda east: save(east / "masks/1_mask.png", MASKS[0]), "could be masks of one image"),
        (lambda east: save(east / "masks/1.png", MASKS[0, :4]), "masks/1.png is 10 wide and 4 high"),
        (lambda east: save(east / "masks/1.png", PIXELS[:3].transpose(1, 2, 0)), "is a mask in colours"),
        (lambda east: Image.fromarray(MASKS[1]).save(east / "masks/1.png", "JPEG"), "blurs"),
        (lambda east: (east / "masks").rename(east / "other"), "has no folders of images and masks"),
        (
            lambda east: (east / "../north/images").mkdir(parents=True),
            "north has no folders of images and masks",
        ),
    ],
)
def test_a_faulty_pair_is_named(tmp_path, change, words):
    save_pairs(tmp_path)
    change(tmp_path / "set/east")
    assert words in refused(tmp_path, {"train": "set"})


def test_patches_know_every_class_and_tiles_cover_the_test_images(tmp_path):
    masks = np.zeros_like(MASKS)
    masks[4, 0, 0] = 5
    save_pairs(tmp_path, masks=masks)
    job = job_of(tmp_path, {"train": "set", "test": "set", "patches": {"size": 4}})
    text = covey("data", job).stdout
    assert "6 to train on, 36 to test on" in text and "[1, 4, 4]" in text and "classes:   6" in text
    assert "the mask of '4' has the label 5" in refused(
        tmp_path, {"train": "set", "patches": {"size": 4}, "classes": 3}
    )
    assert "has 3 sides" in refused(tmp_path, {"train": "set", "patches": {"size": [4, 4, 4]}})


def table(folder, lines):
    for number, pixels in enumerate(PIXELS):
        save(folder / f"scans/{number}.png", pixels)
        save(folder / f"scans/{number}m.png", MASKS[number])
    (folder / "list.csv").write_text("\n".join(lines))


@pytest.mark.parametrize(
    ("header", "row", "keys"),
    [
        ("file,label,client", "scans/{n}.png,{y},{owner}", {}),
        (
            "Chest films 2024\n\nHospital;Age;Finding;Path",
            "{owner};5{n};{y};scans\\{n}.png",
            {"label": "finding", "client": "hospital"},
        ),
        ("id,class,client", "{n},{y}.0,{owner}", {"image": "id", "folder": "scans"}),
        ("", "scans/{n}.png,{y},{owner}", {"label": 2, "client": 3}),
    ],
)
def test_a_table_lists_images(tmp_path, header, row, keys):
    table(tmp_path, [header, *(row.format(n=n, y=n % 2, owner=owner) for n, owner in enumerate(OWNERS))])
    found = shares(tmp_path, {"train": {"path": "list.csv", **keys}})
    assert_shares(found, PIXELS[:, None], np.arange(6) % 2, OWNERS)


def test_a_table_lists_masks_and_its_test_table_follows_it(tmp_path):
    table(
        tmp_path,
        ["outline,scan,site", *(f"scans/{n}m.png,scans/{n}.png,{owner}" for n, owner in enumerate(OWNERS))],
    )
    found = shares(
        tmp_path, {"train": {"path": "list.csv", "mask": "outline", "client": "site"}, "test": "list.csv"}
    )
    assert_shares(found, PIXELS[:, None], MASKS, OWNERS)
    np.testing.assert_equal(found["test/west"], found["west"])


def test_named_labels_and_a_table_of_features_with_a_photo(tmp_path):
    table(
        tmp_path,
        ["photo,size,label", *(f"scans/{n}.png,{n}.5,{['Cat', 'dog', 'cat '][n % 3]}" for n in range(6))],
    )
    described = json.loads(
        covey("data", job_of(tmp_path, {"train": "list.csv", **ONE_CLIENT}), "--json").stdout
    )
    assert described["shape"] == [1, 8, 10] and described["classes"] == 2
    assert shares(tmp_path, {"train": {"path": "list.csv", "ignore": "photo"}, **ONE_CLIENT})["0"][
        "x"
    ].shape == (6, 1)


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        (["file,label", "scans/0.png,1", "scans/9.png,0"], "list.csv:3: there is no file 'scans/9.png'"),
        (["file,label", "scans/0.png,1", "scans/1.png,"], "list.csv:3: column 'label' has no value"),
        (["file,label", "scans/0.png,1", "scans/1.png,cat"], "list.csv:3: the label 'cat' is no number"),
        (["file,a,b", "scans/0.png,1,2"], "no column that is plainly the label"),
        (["front,side,label", "scans/0.png,scans/1.png,1"], "2 columns that name images"),
    ],
)
def test_a_faulty_row_is_named(tmp_path, lines, words):
    table(tmp_path, lines)
    assert words in refused(tmp_path, {"train": "list.csv"})
