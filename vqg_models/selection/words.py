"""Short lists of English words, by the part that they play in a question."""


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


DETERMINERS = words("the a an this that these those of your his her their its my our 's many whose which")
VERB_CUES = words("to i you he she we they it who")  # A word after one of these is seldom a noun.
AUXILIARIES = words("is are was were be been being am do does did has have had can could will would should 's 're")
QUESTION_WORDS = words("what which where who whose why when how")
COLOURS = words("red orange yellow green blue purple pink brown black white gray grey gold silver")
PEOPLE = words(
    "person people man men woman women guy guys lady ladies boy boys girl girls kid kids child children couple"
    " gentleman family friend friends"
)
PERSONAL_PRONOUNS = words("he she him his her hers they them their you your")
PICTURE_WORDS = words("image images picture pictures photo photos photograph photographs pic")

# Words that change little of what is being asked.
FILLERS = (
    (DETERMINERS | AUXILIARIES | PICTURE_WORDS | PERSONAL_PRONOUNS | COLOURS) - {"many", "whose"}
    | words("what it i we me there here in on at to for with by and or so very some any all ever really exactly")
    | words("think know located location taken shown pictured seen standing sitting placed place thing one get got")
    | words("main likely usually typically approximately currently now take takes taking like just little")
    | words("placed laying lying perched")
)

# WordNet has a picture for each of these, but a question seldom means that sense.
NOT_THINGS = PICTURE_WORDS | words(
    "kind type sort breed species brand model make style name place area side front back top bottom background"
    " foreground middle center left right color size shape material thing object item someone somebody one part piece"
    " time life case use way end lot day year range line set point number view scene work world home life shot date"
    " adult pet male"
    " female baby owner favorite best good can will do he it a i are in at be have who so cost weight story"
    " design pattern flavor subject function feature expression position state country event show type taste well"
    " mean size age young old wild real look means record score speed height purpose reason company character"
)

# Animals by the names that anyone would use. None is a kind of another.
ANIMALS = words(
    "dog cat horse cow sheep goat pig deer antelope camel elephant giraffe zebra rhino hippo bear panda lion tiger"
    " leopard wolf fox monkey kangaroo rabbit squirrel rat otter seal whale bird fish snake lizard turtle crocodile"
    " frog insect spider crab snail jellyfish"
)
# WordNet's numbers do not set these apart from other things.
VEHICLES = words("vehicle car truck van bus train tram plane airplane aircraft jet boat ship bike bicycle motorcycle")
BUILDINGS = words("building structure house church cathedral temple castle palace tower barn hotel")
MEALS = words("food dish meal breakfast lunch dinner snack dessert")  # Any food may be called one of these.
# Names for many sorts of thing.
GENERAL = MEALS | words(
    "animal plant person vehicle building drink fruit vegetable clothes clothing furniture toy tool art"
)

# Each line's words ask for the same thing, which is named by its first.
_SAME = (
    "kind kinds type types sort breed species variety model brand",
    "name names named called",
    "color colors colour colored",
    "old age aged",
    "own owns owner owned whose belong belongs",
    "cost costs price expensive worth pay paid",
    "weigh weighs weight heavy",
    "big large size",
    "tall high height",
    "fast speed quickly",
    "make makes made making maker built build created manufactured",
    "live lives living habitat found caught born from",
    "eat eats eating ate diet",
    "use used uses using purpose function",
    "happen happened happening",
    "good tasty delicious taste tastes",
    "friendly nice tame",
    "play plays played playing",
    "go goes going headed heading destination",
    "buy bought purchase purchased",
    "win won wins winning",
    "event occasion celebration celebrating celebrated",
    "safe safety dangerous danger",
    "weather sunny raining cloudy",
)
SYNONYMS = {word: line.split()[0] for line in _SAME for word in line.split()}
