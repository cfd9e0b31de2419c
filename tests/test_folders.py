"""Which files a folder or a .zip gives, in what order, and with which classes."""

import io
import json
import os
import sys
import zipfile

import numpy as np
import pytest
from PIL import Image

from keras_calgan.data import folders, load
from keras_calgan.data.pictures import open_pictures

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def png(level=0, size=(4, 4)):
    stream = io.BytesIO()
    Image.new("L", size, level).save(stream, "PNG")
    return stream.getvalue()


def numbered(*names):
    return {name: png(level) for level, name in enumerate(names)}


def as_folder(path, files):
    for name, contents in files.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_bytes(contents)
    return path


def as_zip(path, files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path / "data.zip", "w", method) as archive:
        for name, contents in reversed(files.items()):
            archive.writestr(name, contents)
    return path / "data.zip"


both = pytest.mark.parametrize("write", [as_folder, as_zip])


def levels(data):
    return np.asarray(data.examples)[:, 0, 0, 0].tolist()


@both
def test_pictures_come_in_the_order_of_their_paths(tmp_path, write):
    files = numbered("10.png", "2.PNG", "a/z.png", "a b/c.jpeg", "a.png")
    assert levels(load(write(tmp_path, files))) == [0, 1, 2, 3, 4]


@both
def test_hidden_files_and_runs_are_left_out_and_other_files_are_counted(tmp_path, write):
    files = numbered("a.JPG", "sub/d.png", ".hidden/e.png", "__MACOSX/a.png", "run/x/samples.png")
    others = [".DS_Store", "._a.JPG", "Thumbs.db", "run/calgan-run.json", "1.CR2", "2.cr2", "notes"]
    with pytest.warns(UserWarning, match=r": 2 \.cr2, 1 without an ending\.$"):
        data = load(write(tmp_path, files | dict.fromkeys(others, b"text")))
    assert levels(data) == [0, 1] and data.labels is None


@both
def test_without_pictures_the_error_says_what_there_is(tmp_path, write):
    with pytest.raises(ValueError, match=r"no images in .*only 2 \.dcm"):
        load(write(tmp_path, {"a.dcm": b"", "b.dcm": b""}))


def test_a_link_back_up_is_not_followed(tmp_path):
    as_folder(tmp_path, numbered("sub/a.png"))
    (tmp_path / "sub/loop").symlink_to(tmp_path)
    assert load(tmp_path).size == 1


@both
@pytest.mark.parametrize(
    ("places", "classes"),
    [
        ("cat cat/old dog", "cat cat dog"),
        ("train/cat train/dog val/cat val/dog", "cat dog cat dog"),
        ("seg_test/seg_test/cat seg_train/seg_train/dog", "cat dog"),
        ("pets/Train/cat pets/valid2017/dog", "cat dog"),
        ("pets/cat pets/dog", "cat dog"),
        ("bus/a train/a", "bus train"),
        ("cat/train cat/val dog/train", "cat cat dog"),
        ("test train", ""),
        ("test train/cat train/dog", ""),
    ],
)
def test_classes_are_the_subfolders_that_are_not_splits(tmp_path, write, places, classes):
    data = load(write(tmp_path, numbered(*(f"{place}/0.png" for place in places.split()))))
    found = [] if data.labels is None else [data.class_names[label] for label in data.labels]
    assert found == classes.split()


def test_a_zipped_folder_is_that_folder(tmp_path):
    files = numbered("photos/a.png", "photos/b.png", "__MACOSX/photos/._a.png") | {"photos/": b""}
    data = load(as_zip(tmp_path, files))
    assert levels(data) == [0, 1] and data.labels is None
    assert os.listdir(tmp_path) == ["data.zip"]


@both
@pytest.mark.parametrize("labels", [[3, 1, 3], None])
@pytest.mark.parametrize("top", ["", "data/faces/"])
def test_stylegans_labels_replace_its_subfolders(tmp_path, write, labels, top):
    files = numbered("00000/img0.png", "00000/img1.png", "00001/img2.png")
    listing = {"labels": labels and list(zip(files, labels, strict=True))[::-1]}
    files["dataset.json"] = json.dumps(listing).encode()
    data = load(write(tmp_path, {top + name: contents for name, contents in files.items()}))
    assert data.class_names is None
    assert (data.labels is None) if labels is None else (data.labels.tolist() == labels)


def test_a_picture_that_is_not_listed_is_named(tmp_path):
    files = numbered("0/a.png", "1/b.png") | {"dataset.json": b'{"labels": [["0/a.png", 1]]}'}
    with pytest.warns(UserWarning, match="b.png no class"):
        assert load(as_folder(tmp_path, files)).labels is None


@pytest.mark.parametrize("encoding", ["utf-8", "cp437"])
def test_names_in_a_zip_that_states_no_encoding(tmp_path, encoding):
    name = "café".encode(encoding)
    path = as_zip(tmp_path, numbered("x" * len(name) + "/a.png", "dog\\b.png"))
    path.write_bytes(path.read_bytes().replace(b"x" * len(name) + b"/", name + b"/"))
    assert load(path).class_names == ["café", "dog"]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_names_that_are_not_utf8(tmp_path):
    name = os.fsdecode(b"caf\xe9")
    data = load(as_folder(tmp_path, numbered(f"{name}/{name}.png", "dog/b.png")))
    assert levels(data) == [0, 1] and data.class_names == [name, "dog"]


@pytest.mark.parametrize(("count", "size"), [(1, 1_100_000), (9, 900_000)])
def test_a_zip_that_unpacks_to_too_much_is_refused_unread(tmp_path, monkeypatch, count, size):
    path = as_zip(tmp_path, {f"{index}.png": bytes(size) for index in range(count)})
    monkeypatch.setattr(folders, "MAX_UNPACKED_BYTES", 1_000_000)
    with pytest.raises(ValueError, match=f"data.zip unpacks to {count * size:,} bytes"):
        open_pictures(path)


def test_a_damaged_zip_or_picture_in_it_is_named(tmp_path):
    path = as_zip(tmp_path, numbered("a.png", "b.png"), zipfile.ZIP_STORED)
    whole = path.read_bytes()
    path.write_bytes(whole.replace(png(1), png(1)[:-1] + b"x"))
    with pytest.raises(ValueError, match="data.zip/b.png: Bad CRC"):
        load(path)
    path.write_bytes(whole[:100])
    with pytest.raises(ValueError, match="Cannot read .*data.zip"):
        load(path)
    with pytest.raises(ValueError, match="a.png.*unpack the .zip"):
        load(as_zip(tmp_path, numbered("a.png"), zipfile.ZIP_BZIP2))


@both
def test_sizes_come_from_headers_and_any_size_can_be_read(tmp_path, write):
    pictures = open_pictures(write(tmp_path, {"a.png": png(1, (300, 200)), "b.png": png(2)}))
    assert (len(pictures), pictures.sizes) == (2, [(200, 300), (4, 4)])
    assert pictures.read((200, 300)).examples.shape == (2, 200, 300, 1)
    assert levels(pictures.read(8)) == [1, 2]
