"""The names and choices of the scoring protocol."""


def signature(with_meteor: bool) -> str:
    return (
        f"vqg-score:2|tok:treebank|case:lower|punct:dropped|meteor:{'1.5' if with_meteor else 'none'}"
        "|cider:D,idf=references|bootstrap:1000,95%"
    )
