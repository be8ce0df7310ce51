"""Drawn scenes with questions and captions, in the VQA, VQG and COCO formats, with overlaps planted for merge."""

import csv
import json
import random
import shutil
from dataclasses import dataclass
from pathlib import Path

from PIL import Image, ImageDraw

from vqg.tasks.readers.release import SYNTHETIC_MARK

SIZE = 192
COLOURS = {"red": "#d62828", "blue": "#1d4ed8", "yellow": "#fbd116", "purple": "#8e24aa", "white": "#f5f5f5"}
PLACES = {"field": ("#9bd4f5", "#3f9b3a"), "desert": ("#ffd9a0", "#c98a3c"), "night": ("#0b1030", "#33384a")}
# Each thing is drawn in a unit square: (shape, colour or None for its own, points).
THINGS = {
    "house": [
        ("rectangle", None, [0.1, 0.45, 0.9, 1]),
        ("polygon", "#5b3a1e", [0, 0.45, 0.5, 0, 1, 0.45]),
        ("rectangle", "#222222", [0.42, 0.68, 0.6, 1]),
    ],
    "car": [
        ("rectangle", None, [0, 0.55, 1, 0.85]),
        ("polygon", None, [0.15, 0.55, 0.3, 0.3, 0.7, 0.3, 0.85, 0.55]),
        ("ellipse", "#111111", [0.1, 0.74, 0.36, 1]),
        ("ellipse", "#111111", [0.64, 0.74, 0.9, 1]),
    ],
    "balloon": [("line", "#222222", [0.5, 0.6, 0.45, 1]), ("ellipse", None, [0.2, 0, 0.8, 0.68])],
    "flag": [("rectangle", "#444444", [0.1, 0, 0.16, 1]), ("polygon", None, [0.16, 0, 1, 0.25, 0.16, 0.5])],
}
LITERAL = (
    "What color is the {thing}?",
    "Is the {thing} {colour}?",
    "Is there a {thing} in the {place}?",
    "How many {thing}s are there?",
    "Where is the {colour} {thing}?",
    "Is this a {place} scene?",
)
NATURAL = {
    "house": ("Who lives in that {colour} house?", "How old is the house?", "Is the house for sale?"),
    "car": ("Whose {colour} car is that?", "How fast can the car go?", "Where is the car going?"),
    "balloon": ("Who let go of the {colour} balloon?", "How high will the balloon fly?", "Is there a party?"),
    "flag": ("What does the {colour} flag mean?", "Who put the flag there?", "What's the flag for?"),
    "field": ("Who cuts the grass?", "Is this field on a farm?"),
    "desert": ("How hot is it in the desert?", "Which desert is this?"),
    "night": ("How late is it?", "Is it safe at night?"),
}


@dataclass(frozen=True)
class Scene:
    number: int
    thing: str
    colour: str
    place: str

    @staticmethod
    def numbered(number: int) -> "Scene":
        chance = random.Random(f"scene {number}")
        return Scene(number, chance.choice(list(THINGS)), chance.choice(list(COLOURS)), chance.choice(list(PLACES)))

    def questions(self, templates: tuple[str, ...], count: int) -> list[str]:
        return [text.format(**vars(self)) for text in random.Random(f"ask {self.number}").sample(templates, count)]

    @property
    def natural(self) -> list[str]:
        return self.questions(NATURAL[self.thing] + NATURAL[self.place], 5)

    @property
    def caption(self) -> str:
        return f"A {self.colour} {self.thing} stands in the {self.place}."

    def draw(self) -> Image.Image:
        chance = random.Random(f"draw {self.number}")
        sky, ground = PLACES[self.place]
        image = Image.new("RGB", (SIZE, SIZE), sky)
        pen = ImageDraw.Draw(image)
        for _ in range(4):  # Clouds and hills make each scene's perceptual hash its own.
            x, y = chance.uniform(-20, SIZE), chance.uniform(0, SIZE / 2)
            pen.ellipse([x, y, x + chance.uniform(25, 70), y + chance.uniform(10, 28)], "#b9bfca")
        hills = [(x, chance.uniform(0.35, 0.8) * SIZE) for x in range(0, SIZE + 1, SIZE // 6)]
        pen.polygon([(0, SIZE), *hills, (SIZE, SIZE)], ground)
        side = chance.uniform(0.5, 0.7) * SIZE
        corner = chance.uniform(0, SIZE - side), chance.uniform(SIZE / 8, SIZE - side)
        for shape, colour, points in THINGS[self.thing]:
            placed = [corner[place % 2] + side * value for place, value in enumerate(points)]
            getattr(pen, shape)(placed, fill=colour or COLOURS[self.colour])
        return image


def write_release(root: Path, count: int) -> None:
    """Six scenes in ten are VQA's and three are VQG-COCO's. The rest are Flickr's and Bing's."""
    for folder in ("coco/train2014", "coco/annotations", "vqa", "vqg", "flickr", "bing"):
        (root / folder).mkdir(parents=True, exist_ok=True)
    (root / SYNTHETIC_MARK).write_text("These pictures are drawings, and their questions come from templates.\n")
    vqa: list[Scene] = []
    vqg: dict[tuple[str, str], list[Scene]] = {
        (source, split): [] for source in ("coco", "flickr", "bing") for split in ("train", "val", "test")
    }
    paths: dict[Scene, Path] = {}

    def add(scene: Scene, source: str, split: str | None) -> Path:
        listing = vqg[source, split] if split else vqa
        listing.append(scene)
        name = f"train2014/COCO_train2014_{scene.number:012d}" if source == "coco" else _id(source, scene)
        paths[scene] = root / source / f"{name}.jpg"
        return paths[scene]

    for number in range(1, count + 1):
        source = {18: "flickr", 19: "bing"}.get(number % 20, "coco")
        split = None
        if number % 20 >= 12:
            split = ("train", "val", "train", "test")[number // 20 % 4]
        Scene.numbered(number).draw().save(add(Scene.numbered(number), source, split), quality=90)

    # One plant for each of merge's checks: id, URL, bytes, perceptual hash, a missing file and a damaged one.
    held = vqg["coco", "val"]
    extra = [Scene.numbered(count + number) for number in range(1, 6)]
    vqa.append(held[0])
    extra[0].draw().save(add(extra[0], "bing", "train"))
    urls = {extra[0]: _url("bing", vqg["bing", "val"][0])}
    shutil.copyfile(paths[held[1]], add(extra[1], "flickr", "train"))
    held[2].draw().resize((150, 150)).save(add(extra[2], "flickr", "train"), quality=60)
    add(extra[3], "flickr", "train")
    add(extra[4], "flickr", "train").write_bytes(paths[held[3]].read_bytes()[:900])

    for (source, split), scenes in vqg.items():
        with (root / "vqg" / f"{source}_{split}_all.csv").open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, _columns(source, split), extrasaction="ignore")
            writer.writeheader()
            for scene in scenes:
                row = {"image_id": _id(source, scene), "image_url": urls.get(scene, _url(source, scene))}
                row |= {"query_term": scene.thing, "questions": "---".join(scene.natural), "captions": scene.caption}
                writer.writerow(row | {"ratings": "---".join("33333")})
    questions = [
        {"image_id": scene.number, "question": text, "question_id": 10 * scene.number + place}
        for scene in vqa
        for place, text in enumerate(scene.questions(LITERAL, 3))
    ]
    captioned = [scene for scene, path in paths.items() if path.parent.name == "train2014"]
    captions = [{"image_id": scene.number, "id": scene.number, "caption": scene.caption} for scene in captioned]
    info = {"info": {"description": "Synthetic scenes"}}
    (root / "vqa/OpenEnded_mscoco_train2014_questions.json").write_text(json.dumps(info | {"questions": questions}))
    (root / "coco/annotations/captions_train2014.json").write_text(json.dumps(info | {"annotations": captions}))


def _columns(source: str, split: str) -> list[str]:
    columns = ["image_id", "image_url", "questions"]
    if source == "bing":
        columns = ["image_id", "image_url", "query_term", "questions", "captions"]
    if split == "test":
        columns.append("ratings")
    return columns


def _id(source: str, scene: Scene) -> str:
    return {"coco": f"{scene.number}", "flickr": f"{scene.number}__1"}.get(source, f"{scene.number:08x}-0000")


def _url(source: str, scene: Scene) -> str:
    return f"https://{source}.invalid/{scene.number}.jpg"
