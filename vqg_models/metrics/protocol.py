"""The names and choices of the scoring protocol."""

ACCURACY = ("bleu1", "bleu2", "bleu3", "bleu4", "meteor", "rouge_l", "cider")
SET_METRICS = (
    *(f"oracle_{name}" for name in ACCURACY),
    *("strength", "inventiveness", "distinct_1", "distinct_2", "self_bleu", "malformed", "distinct_meteor", "coverage"),
)
METRICS = (*ACCURACY, *SET_METRICS)


def signature(with_meteor: bool) -> str:
    return (
        f"vqg-score:1|tok:treebank|case:lower|punct:dropped|meteor:{'1.5' if with_meteor else 'none'}"
        "|cider:D,idf=references|bootstrap:1000,95%"
    )
