"""The names and choices of the scoring protocol."""

import shutil

NO_JAVA = (
    "Java was not found, so METEOR is left out of the scores. Install it with "
    "`sudo apt install default-jre-headless` (Debian, Ubuntu) or `brew install openjdk` (macOS)."
)


def has_java() -> bool:
    return shutil.which("java") is not None


def signature(with_meteor: bool) -> str:
    return (
        f"vqg-score:1|tok:treebank|case:lower|punct:dropped|meteor:{'1.5' if with_meteor else 'none'}"
        "|cider:D,idf=references|bootstrap:1000,95%"
    )
