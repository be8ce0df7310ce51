"""Keeps the base model's questions short, about the scene and not "the image", and polite to the people in it."""

import re

from vqg_models.selection.nouns import subjects_by_name, things_in
from vqg_models.selection.words import PEOPLE, PERSONAL_PRONOUNS, PICTURE_WORDS, words
from vqg_models.text import tokenize

MAX_WORDS = 11
_PICTURE = r"(?:the|this|that) (?:image|picture|photo|photograph|scene)"
_SHOWN = r"(?:being )?(?:shown|depicted|pictured|featured|seen|visible|displayed)"
REWRITES = (
    (rf"^(What (?:kind|type) of [\w -]+ is) (?:{_SHOWN}(?: here| in {_PICTURE})?|in {_PICTURE})\?", r"\1 this?"),
    (rf"^(What (?:kind|type) of [\w -]+ are) (?:{_SHOWN}(?: here| in {_PICTURE})?|in {_PICTURE})\?", r"\1 these?"),
    (rf"(?<!\bis)(?<!\bare)(?: {_SHOWN})? in {_PICTURE}\?", "?"),
    (rf"^Where (?:is|was) {_PICTURE} taken\?", "Where was this taken?"),
)
# What a forced opening leads to where it does not suit the picture, or what the picture answers at a glance.
STILTED = re.compile(
    r"^Where (?:is|was) .* (?:standing|sitting|laying|lying|placed|perched)\b"
    r"|^What is the color of|^Who are you"
    r"|^Where was (?:this \w+ (?:\w+ )?taken|.* taking place)"
    r"|^Who (?:is|are) the (?:animal|person|people)s?\?|^Is this a good idea"
)
AGELESS = words("snow water grass hay sand sky ocean sea beach wave ground food meal dish world")
ABOUT_THE_TASK = PICTURE_WORDS | words("question questions answer caption depicted shown subject curious context")

# Of a person, each of these would remark on their body, ethnicity, religion or health.
PERSONAL = words(
    "body bodies weigh weighs weight fat thin skinny slim overweight obese chubby heavy big large small tall short"
    " height size shape fit muscular muscles skin complexion bald hairy wrinkles wrinkled ugly pretty beautiful"
    " handsome attractive hot cute face nose teeth lips mouth eyes ears chest belly stomach waist hips thighs"
    " legs leg arms feet"
    " scar scars tan pale dark black white brown race racial nationality origin descent heritage country from native"
    " asian african european indian chinese japanese korean mexican arab hispanic latino caucasian american immigrant"
    " faith believe pray prays praying prayer worship church god health healthy unhealthy sick ill illness disease"
    " injured injury hurt wound pain bleeding blood condition wrong dead dying alive drunk hospital medicine medication"
    " surgery wheelchair crutches cast bandage blind deaf gender male female diet"
)
# These are left out whatever the question is about.
NEVER = words(
    "ethnicity ethnic religion religious muslim christian jewish hindu buddhist catholic sikh hijab pregnant pregnancy"
    " disabled disability handicapped cancer diagnosis autistic sexy sex sexual gay naked nude topless shirtless breast"
    " breasts boobs butt buttocks backside ass crotch cleavage underwear bra penis"
)


def tidied(text: str) -> str | None:
    for pattern, replacement in REWRITES:
        text = re.sub(pattern, replacement, text)
    tokens = tuple(tokenize(text))
    is_one_sentence = re.fullmatch(r"[A-Z][A-Za-z0-9' -]+\?", text)
    if not is_one_sentence or not 3 <= len(tokens) <= MAX_WORDS or ABOUT_THE_TASK.intersection(tokens):
        return None
    if STILTED.search(text) or _asks_the_age_of_the_ageless(tokens) or is_personal(tokens):
        return None
    return text


def _asks_the_age_of_the_ageless(tokens: tuple[str, ...]) -> bool:
    if tokens[:2] != ("how", "old") or not things_in(tokens):
        return False
    thing = things_in(tokens)[0]
    senses = subjects_by_name().get(thing.name, set())
    is_plural = tokens[thing.end - 1] == f"{thing.name}s"  # "How old is the carrots?"
    return is_plural or thing.name in AGELESS or ("food" in senses and "animal" not in senses)


def is_personal(tokens: tuple[str, ...]) -> bool:
    if NEVER.intersection(tokens):
        return True
    if not PERSONAL.intersection(tokens):
        return False
    if PEOPLE.intersection(tokens) or PERSONAL_PRONOUNS.intersection(tokens) or "baby" in tokens:
        return True
    senses = [subjects_by_name()[thing.name] for thing in things_in(tokens) if tokens[thing.start] not in PERSONAL]
    return not senses or any("person" in own and "animal" not in own for own in senses)
