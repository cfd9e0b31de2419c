"""Pictures as people save them come back with the right pixels."""

import struct
import sys
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
import tiny
from PIL import Image, ImageCms, ImageOps

from keras_calgan import grids
from keras_calgan.data import load, picture_pixels
from keras_calgan.data.pictures import open_pictures
from keras_calgan.data.ranges import infer_range

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

GREEN = (30, 180, 60)
# The same colour in two wider spaces.
GREEN_IN_P3, GREEN_IN_ADOBE_RGB = (86, 176, 78), (104, 179, 72)
# Near the edge of sRGB, the conversion would magnify a lossy format's errors.
LEAF = (100, 200, 100)


def everything(source, **options):
    return np.asarray(load(source, **options).examples)


def save(path, image, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(path, **options)


def save_deep(path, levels):
    if path.suffix == ".png":
        path.write_bytes(imagecodecs.png_encode(levels))
    else:
        tifffile.imwrite(path, levels, photometric="rgb", compression="lzw")


def save_heic(path, image, **options):
    import pillow_heif

    pillow_heif.from_pillow(image).save(path, quality=95, **options)


def flat(colour, mode="RGB"):
    return Image.new(mode, (16, 16), colour)


def noise(*shape):
    return np.random.default_rng(0).integers(256, size=shape, dtype="uint8")


def test_every_colour_mode_gives_the_right_pixels(tmp_path):
    red = Image.new("RGB", (4, 4), (255, 0, 0))
    files = {
        "0.png": (red, (255, 0, 0)),
        "1.png": (Image.new("L", (4, 4), 60), (60, 60, 60)),
        "2.png": (Image.new("LA", (4, 4), (9, 255)), (9, 9, 9)),
        "3.png": (red.quantize(), (255, 0, 0)),
        "4.png": (Image.new("RGBA", (4, 4), (0, 0, 255, 255)), (0, 0, 255)),
        "5.tif": (Image.new("CMYK", (4, 4), (255, 0, 0, 0)), (0, 255, 255)),
        "6.png": (np.full((4, 4), 32768, "uint16"), (128, 128, 128)),
        "7.png": (Image.new("1", (4, 4), 1), (255, 255, 255)),
    }
    for name, (image, _) in files.items():
        save(tmp_path / name, image)
    np.testing.assert_array_equal(
        everything(tmp_path)[:, 1, 1], [color for _, color in files.values()]
    )


def test_grey_folders_have_one_channel_and_scans_keep_every_level(tmp_path):
    grey = tiny.images(1, (8, 8))[0]
    save(tmp_path / "grey/a.png", grey)
    save(tmp_path / "grey/b.png", Image.fromarray(grey).convert("RGB"))
    np.testing.assert_array_equal(everything(tmp_path / "grey"), [grey[..., None]] * 2)
    scan = np.arange(4096, dtype="uint16").reshape(64, 64)
    save(tmp_path / "scans/a.png", scan)
    np.testing.assert_array_equal(everything(tmp_path / "scans")[0, ..., 0], scan)
    assert 3900 < everything(tmp_path / "scans", image_size=32).max() <= 4095


def test_phone_photos_come_upright(tmp_path):
    upright = np.zeros((32, 16), "uint8")
    upright[:16] = 255
    exif = Image.Exif()
    exif[0x0112] = 6
    save(tmp_path / "a.jpg", np.rot90(upright), exif=exif, quality=95)
    np.testing.assert_allclose(everything(tmp_path)[0, ..., 0], upright, atol=8)


def test_images_are_cropped_to_the_centre_and_antialiased(tmp_path):
    wide = np.zeros((90, 270), "uint8")
    wide[:, 60:210:2] = 255
    save(tmp_path / "a.png", wide)
    np.testing.assert_allclose(everything(tmp_path, image_size=9), 127.5, atol=6)
    assert everything(tmp_path).shape == (1, 21, 64, 1)


def test_each_file_is_decoded_once(tmp_path, monkeypatch):
    save(tmp_path / "a.png", tiny.images(1, (8, 8))[0])
    data = load(tmp_path)
    monkeypatch.setattr(picture_pixels, "decode", None)
    (tmp_path / "a.png").unlink()
    np.testing.assert_array_equal(data[0], tiny.images(1))


@pytest.mark.parametrize("length", [0, 200])
def test_an_empty_or_truncated_image_is_named(tmp_path, length):
    save(tmp_path / "broken.png", tiny.images(1, (32, 32, 3))[0])
    (tmp_path / "broken.png").write_bytes((tmp_path / "broken.png").read_bytes()[:length])
    with pytest.raises(ValueError, match="broken.png"):
        load(tmp_path)


@pytest.mark.parametrize("side", [9000, 50_000])
def test_a_huge_image_is_refused_from_its_header(tmp_path, side):
    save(tmp_path / "huge.png", tiny.images(1, (8, 8))[0])
    file = bytearray((tmp_path / "huge.png").read_bytes())
    file[16:24] = struct.pack(">II", side, side)
    file[29:33] = struct.pack(">I", zlib.crc32(file[12:29]))
    (tmp_path / "huge.png").write_bytes(file)
    with pytest.raises(ValueError, match="huge.png has more than 80,000,000"):
        load(tmp_path)


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".webp", ".tif", ".bmp", ".avif"])
@pytest.mark.parametrize("tagged", [False, True])
def test_srgb_pixels_are_exactly_pillows_since_runs_resume_by_their_digest(
    tmp_path, suffix, tagged
):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    save(tmp_path / f"a{suffix}", noise(30, 40, 3), icc_profile=srgb if tagged else None)
    with Image.open(tmp_path / f"a{suffix}") as image:
        expected = ImageOps.fit(image, (16, 16), Image.Resampling.LANCZOS)
    np.testing.assert_array_equal(everything(tmp_path, image_size=16)[0], expected)


def test_heic_photos_are_read_under_any_name(tmp_path):
    for name in ("a.HEIC", "b.heif", "c.jpg"):
        save_heic(tmp_path / name, flat(GREEN))
    save(tmp_path / "d.jpg", flat(GREEN))
    np.testing.assert_allclose(everything(tmp_path)[:, 8, 8], [GREEN] * 4, atol=3)


def test_a_heic_photo_is_turned_once(tmp_path):
    upright = np.zeros((64, 32, 3), "uint8")
    upright[:32] = 255
    exif = Image.Exif()
    exif[0x0112] = 6
    save_heic(tmp_path / "a.heic", Image.fromarray(np.rot90(upright)), exif=exif.tobytes())
    np.testing.assert_allclose(everything(tmp_path)[0, ..., :1], upright[..., :1], atol=8)


def test_heic_photos_are_never_dropped_for_want_of_a_decoder(tmp_path, monkeypatch):
    save_heic(tmp_path / "a.heic", flat(GREEN))
    save(tmp_path / "b.jpg", flat(GREEN))
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(ValueError, match="a.heic.*pip install pillow-heif"):
        load(tmp_path)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("kind", ["png", "tif", "16-bit tif"])
def test_every_orientation_is_undone(tmp_path, orientation, kind):
    stored = Image.fromarray(noise(4, 6))
    stored.getexif()[0x0112] = orientation
    expected = np.asarray(ImageOps.exif_transpose(stored))
    if kind == "png":
        save(tmp_path / "a.png", stored, exif=stored.getexif())
    else:
        levels = np.asarray(stored, "uint8" if kind == "tif" else "uint16")
        tifffile.imwrite(tmp_path / "a.tif", levels, extratags=[(0x0112, "H", 1, orientation)])
    assert open_pictures(tmp_path).sizes == [expected.shape]
    np.testing.assert_array_equal(everything(tmp_path)[0, ..., 0], expected)


def turned_exif(tag, kind, count, value):
    """EXIF data with a quarter turn and one more tag, which may point to the rational 1/2."""
    entries = struct.pack("<HHII", 0x0112, 3, 1, 6) + struct.pack("<HHI4s", tag, kind, count, value)
    return b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + entries + struct.pack("<III", 0, 1, 2)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp"])
@pytest.mark.parametrize(
    ("exif", "shape"),
    [
        (turned_exif(0x011A, 2, 3, b"72"), (16, 8)),
        (turned_exif(0x0131, 5, 1, struct.pack("<I", 38)), (16, 8)),
        (turned_exif(0x8769, 4, 1, struct.pack("<I", 9999)), (16, 8)),
        (b"Exif\0\0not a TIFF header", (8, 16)),
        (b"Exif\0\0II*\0\x08", (8, 16)),
    ],
    ids=["text resolution", "rational software", "lost directory", "unreadable", "cut"],
)
def test_broken_notes_do_not_spoil_sound_pixels(tmp_path, suffix, exif, shape):
    save(tmp_path / f"a{suffix}", Image.new("RGB", (16, 8), GREEN), exif=exif, lossless=True)
    np.testing.assert_allclose(everything(tmp_path)[0], np.full((*shape, 3), GREEN), atol=3)


@pytest.mark.parametrize("profile", [b"junk", bytes(1_500_000)], ids=["small", "large"])
def test_a_broken_profile_is_ignored(tmp_path, profile):
    save(tmp_path / "a.png", flat(GREEN), icc_profile=profile)
    assert everything(tmp_path)[0, 0, 0].tolist() == list(GREEN)


def p3_profile():
    primaries = (0.68, 0.32, 1, 0.265, 0.69, 1, 0.15, 0.06, 1)
    return imagecodecs.cms_profile(
        "rgb", whitepoint=(0.3127, 0.329, 1), primaries=primaries, gamma=2.2
    )


def test_wide_colours_are_brought_to_srgb(tmp_path):
    adobe_rgb = imagecodecs.cms_profile("adobergb")
    save(tmp_path / "a.png", flat(GREEN_IN_ADOBE_RGB), icc_profile=adobe_rgb)
    save(tmp_path / "b.tif", flat(GREEN_IN_P3), icc_profile=p3_profile())
    save(tmp_path / "c.png", flat(GREEN_IN_P3).quantize(), icc_profile=p3_profile())
    np.testing.assert_allclose(everything(tmp_path)[:, 8, 8], [GREEN] * 3, atol=2)


def leaf_in(profile):
    srgb = imagecodecs.cms_profile("srgb")
    spaces = {"colorspace": "rgb", "outcolorspace": "rgb"}
    pixels = imagecodecs.cms_transform(np.asarray(flat(LEAF)), srgb, profile, **spaces)
    return Image.fromarray(pixels)


@pytest.mark.parametrize("name", ["a.jpg", "a.webp", "a.avif", "a.heic"])
def test_lossy_formats_carry_profiles_too(tmp_path, name):
    write = save_heic if name == "a.heic" else save
    write(tmp_path / name, leaf_in(p3_profile()), icc_profile=p3_profile())
    np.testing.assert_allclose(everything(tmp_path)[0, 8, 8], LEAF, atol=5)


def test_colour_spaces_that_are_named_and_not_embedded(tmp_path):
    exif = Image.Exif()
    exif[0x8769] = {0xA001: 0xFFFF, 0xA005: {1: "R03"}}
    save(tmp_path / "a.jpg", leaf_in(imagecodecs.cms_profile("adobergb")), exif=exif)
    tags = {"color_primaries": 12, "transfer_characteristics": 13, "matrix_coefficients": 6}
    save_heic(tmp_path / "b.heic", leaf_in(p3_profile()), full_range_flag=1, **tags)
    np.testing.assert_allclose(everything(tmp_path)[:, 8, 8], [LEAF] * 2, atol=5)


def test_grey_with_a_profile_is_converted_and_stays_grey(tmp_path):
    save(tmp_path / "a.png", flat(55, "L"), icc_profile=imagecodecs.cms_profile("gray", gamma=1))
    save(tmp_path / "b.png", flat((128, 128, 128)), icc_profile=p3_profile())
    np.testing.assert_allclose(everything(tmp_path)[:, 0, 0], [[128], [129]], atol=1)


def press_profile():
    """A CMYK profile whose paper is white and whose every ink is a middle grey."""
    corners = bytes([255, 128, 128]) + bytes([128, 128, 128]) * 15
    matrix = struct.pack(">9i", *(np.eye(3, dtype=int) << 16).ravel())
    ramp = bytes(range(256))
    table = b"mft1\0\0\0\0\x04\x03\x02\0" + matrix + ramp * 4 + corners + ramp * 3
    header = struct.pack(">I4xI12s12x4s", 144 + len(table), 2 << 24, b"prtrCMYKLab ", b"acsp")
    return header.ljust(128, b"\0") + struct.pack(">I4sII", 1, b"A2B0", 144, len(table)) + table


@pytest.mark.parametrize("suffix", [".jpg", ".tif"])
def test_inks_follow_their_profile(tmp_path, suffix):
    save(tmp_path / f"a{suffix}", flat((255, 0, 0, 0), "CMYK"), icc_profile=press_profile())
    save(tmp_path / f"b{suffix}", flat((255, 0, 0, 0), "CMYK"))
    with_profile, without = everything(tmp_path)[:, 0, 0].astype(int)
    assert np.ptp(with_profile) <= 2 and with_profile.max() < 130
    assert without.tolist() == [0, 255, 255]


def icon(colour=(255, 255, 255), hidden=(0, 0, 0)):
    pixels = np.full((32, 32, 4), (*hidden, 0), "uint8")
    pixels[9:23, 9:23] = (*colour, 255)
    return pixels


def test_icons_keep_their_alpha_through_to_a_grid(tmp_path):
    save(tmp_path / "a.png", icon(hidden=(9, 99, 199)))
    save(tmp_path / "b.png", Image.fromarray(icon()).convert("LA"))
    for name in ("c.png", "d.gif"):
        palette = Image.fromarray(icon()[..., 3] // 255).convert("P")
        palette.putpalette([255, 0, 0, 255, 255, 255])
        save(tmp_path / name, palette, transparency=0)
    save(tmp_path / "e.png", np.full((32, 32), 7, "uint8"))
    loaded = everything(tmp_path)
    np.testing.assert_array_equal(loaded[:4], [icon()] * 4)
    assert (loaded[4] == (7, 7, 7, 255)).all()
    grid = grids.tile(loaded[:3] / 255)
    np.testing.assert_array_equal(grid[:32, 33:], icon())
    assert not grid[32].any() and not grid[33:, 33:].any()


@pytest.mark.parametrize("size", [11, 50])
def test_resizing_gives_transparent_edges_no_fringe(tmp_path, size):
    save(tmp_path / "a.png", icon(GREEN, hidden=(255, 0, 255)))
    (loaded,) = everything(tmp_path, image_size=size)
    alpha = loaded[..., 3]
    assert ((alpha > 0) & (alpha < 255)).any()
    assert (loaded[alpha > 0, :3] == GREEN).all() and not loaded[alpha == 0].any()


def test_stray_transparency_among_photographs_is_laid_on_white(tmp_path):
    photo = np.full((32, 32, 4), (*GREEN, 255), "uint8")
    photo[0, 0, 3] = 0
    for index in range(10):
        save(tmp_path / f"{index}.png", photo)
    save(tmp_path / "logo.png", icon(GREEN))
    loaded = everything(tmp_path)
    assert (loaded[:, 0, 0] == (255, 255, 255)).all() and (loaded[:, 16, 16] == GREEN).all()


def brightness(images):
    return images.mean(axis=(1, 2, 3)) / infer_range(images)[1]


def ramp(bits):
    return np.linspace(0, 2**bits - 1, 256).round().astype("uint16").reshape(16, 16)


@pytest.mark.parametrize("bits", [10, 12, 16])
@pytest.mark.parametrize("odd", ["grey", "colour", "16-bit colour"])
def test_scans_keep_their_brightness_beside_other_files(tmp_path, bits, odd):
    save(tmp_path / "a.png", ramp(bits))
    save(tmp_path / "dark.tif", ramp(bits) // 5)
    if odd == "16-bit colour":
        save_deep(tmp_path / "odd.png", np.dstack([ramp(16), ramp(16).T, ramp(16)]))
    else:
        save(tmp_path / "odd.png", flat(128, "L") if odd == "grey" else flat((0, 128, 255)))
    np.testing.assert_allclose(brightness(everything(tmp_path)), [0.5, 0.1, 0.5], atol=0.01)


@pytest.mark.parametrize("bits", [12, 16])
@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_deep_colour_has_the_right_brightness(tmp_path, bits, suffix):
    levels = np.dstack([ramp(bits), ramp(bits).T, ramp(bits)[::-1]])
    save_deep(tmp_path / f"a{suffix}", levels)
    save_deep(tmp_path / f"dark{suffix}", levels // 5)
    np.testing.assert_array_equal(everything(tmp_path), [levels, levels // 5] >> np.int8(bits - 8))


def test_a_full_range_file_among_12_bit_scans_is_named(tmp_path):
    for name, bits in {"a.png": 12, "b.png": 12, "odd.png": 16}.items():
        save(tmp_path / name, ramp(bits))
    with pytest.raises(ValueError, match="odd.png has values up to 65,535.*12 bits"):
        load(tmp_path)


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int16", "float32", "float64"])
@pytest.mark.parametrize("channels", [1, 3])
def test_a_tiff_stack_gives_what_its_array_gives(tmp_path, dtype, channels):
    stack = noise(50, 8, 8, channels).astype(dtype) - np.asarray(dtype == "int16", dtype) * 100
    stack[0] = np.abs(stack[0])
    (tmp_path / "scans/ct").mkdir(parents=True)
    np.save(tmp_path / "a.npy", stack)
    photometric = "rgb" if channels == 3 else "minisblack"
    tifffile.imwrite(tmp_path / "scans/ct/a.tif", stack.squeeze(), photometric=photometric)
    assert len(open_pictures(tmp_path / "scans")) == len(load(tmp_path / "scans").labels) == 50
    for size in (None, 4) if (dtype, channels) != ("uint16", 3) else (None,):
        np.testing.assert_allclose(
            everything(tmp_path / "scans", image_size=size),
            everything(tmp_path / "a.npy", image_size=size),
            # Pillow rounds 8-bit grey between its two passes.
            atol=2 if size and (dtype, channels) == ("uint8", 1) else 0,
        )


def test_a_tiffs_thumbnail_is_not_a_picture(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        tiff.write(noise(8, 8))
        tiff.write(noise(4, 4), subfiletype=1)
        tiff.write(noise(8, 8).T)
    np.testing.assert_array_equal(everything(tmp_path)[..., 0], [noise(8, 8), noise(8, 8).T])


def test_a_float_picture_among_photographs_is_named(tmp_path):
    save(tmp_path / "a.png", flat(GREEN))
    save(tmp_path / "b.png", flat(GREEN))
    save(tmp_path / "odd.tif", flat(0.5, "F"))
    with pytest.raises(ValueError, match="odd.tif holds floats"):
        load(tmp_path)


def test_animations_give_their_first_frame_and_are_counted(tmp_path):
    for name in ("a.gif", "b.webp", "c.png", "d.mpo"):
        save(tmp_path / name, flat(GREEN), save_all=True, append_images=[flat("red")])
    with pytest.warns(UserWarning, match="first frame of 3 animated"):
        np.testing.assert_allclose(everything(tmp_path)[:, 8, 8], [GREEN] * 4, atol=4)


def test_a_gif_whose_second_frame_is_cut_gives_its_first(tmp_path):
    save(tmp_path / "a.gif", flat(GREEN), save_all=True, append_images=[flat("red")])
    whole = (tmp_path / "a.gif").read_bytes()
    second_frame = whole.rindex(b",\0\0\0\0\x10\0\x10\0")
    (tmp_path / "a.gif").write_bytes(whole[: second_frame + 4])
    with pytest.warns(UserWarning, match="first frame"):
        assert (everything(tmp_path) == GREEN).all()


def test_a_stack_is_never_read_in_part(tmp_path):
    path, stack = tmp_path / "a.tif", noise(5, 32, 32)
    tifffile.imwrite(path, stack, imagej=True, truncate=True)
    with pytest.raises(ValueError, match="a.tif: it lists only its first page"):
        load(tmp_path)
    tifffile.imwrite(path, stack)
    path.write_bytes(path.read_bytes()[:3000])
    with pytest.raises(ValueError, match="a.tif: it breaks off after page 1"):
        load(tmp_path)
