"""Names in users' files find the photographs that they mean, and no others."""

import pytest

from vqg.tasks.readers.matching import match_images
from vqg_models.errors import VqgError

KNOWN = [
    *("coco/42", "coco/7", "flickr/7", "flickr/678__721", "bing/ddaf-7e7c"),
    *("my pictures/a.png", "a.png", "cats/1.jpg", "dogs/1.jpg", "../up/é.jpg", "007.jpg", "scan"),
    *("https://host.invalid/x/b.jpg", "https://host.invalid/get?id=3"),
]


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("coco/train2014/COCO_train2014_000000000042.jpg", "coco/42"),
        ("/mnt/val2017/000000000042.jpg", "coco/42"),
        ("COCO_val2014_000000000007.jpg", "coco/7"),
        ("0042", "coco/42"),
        ("out/photographs/coco/42.jpg", "coco/42"),
        ("photographs/flickr/7.jpg", "flickr/7"),
        ("678__721.jpg", "flickr/678__721"),
        ("ddaf-7e7c", "bing/ddaf-7e7c"),
        ("photographs/my pictures/a.png", "my pictures/a.png"),
        ("photographs/a.png", "a.png"),
        ("./a.png", "a.png"),
        ("C:\\pets\\dogs\\1.JPG", "dogs/1.jpg"),
        ("/home/up/e\u0301.jpg", "../up/é.jpg"),
        ("photographs/scan.png", "scan"),
        ("photographs/https:/host.invalid/x/b.jpg", "https://host.invalid/x/b.jpg"),
        ("photographs/https:/host.invalid/get?id=3.jpg", "https://host.invalid/get?id=3"),
        ("flickr/42", None),
        ("holiday/42.jpg", None),
        ("birds/1.jpg", None),
        ("cats/1.png", None),
        ("holiday/7.jpg", None),
    ],
)
def test_a_name_finds_its_photograph(name, meant):
    assert match_images([name], KNOWN).get(name) == meant


@pytest.mark.parametrize(
    ("names", "known", "cause"),
    [
        (["7"], ["coco/7", "flickr/7"], "may be coco/7 or flickr/7"),
        (["1.jpg"], KNOWN, "may be cats/1.jpg or dogs/1.jpg"),
        (["coco/42", "flickr/42"], ["42"], "both fit 42"),
        (["cats/1.jpg", "dogs/1.jpg"], ["1.jpg"], "both fit 1.jpg"),
        (["007", "7"], ["7"], "both fit 7"),
        (["07"], ["007", "7"], "may be 007 or 7"),
    ],
)
def test_ambiguity_is_refused(names, known, cause):
    with pytest.raises(VqgError, match=cause):
        match_images(names, known)


def test_spellings_of_one_id_are_one_photograph():
    names = ["42", "coco/42", "x/COCO_train2014_000000000042.jpg"]
    assert match_images(names, KNOWN) == dict.fromkeys(names, "coco/42")
