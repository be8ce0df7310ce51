"""Fits the small weights that ship with vqg, and writes them into vqg_models/weights/."""

import argparse
import logging
from pathlib import Path

from refit.adapter import imitate, prefer
from refit.critic import fit_critic
from refit.photographs import Embeddings
from vqg_models.errors import VqgError
from vqg_models.gpus import device_type
from vqg_models.runtime import own_cache
from vqg_models.shipped import CRITIC, WEIGHTS


def main() -> None:
    parser = argparse.ArgumentParser("python -m refit", description=__doc__)
    parser.add_argument("coco", type=Path, help="A folder with COCO's 2014 photographs, at any depth.")
    parser.add_argument("imagenet", type=Path, help="A folder with the ImageNet samples that docs/critic.md names.")
    parser.add_argument("--only", choices=["adapter", "critic"])
    parser.add_argument("--cache", type=Path, default=own_cache("refit"), help="Where the embeddings are kept.")
    arguments = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("refit").setLevel(logging.INFO)
    try:
        embeddings = Embeddings(arguments.coco, arguments.imagenet, arguments.cache, device_type("auto"))
        if arguments.only != "critic":
            imitate(embeddings, arguments.cache)
            prefer(embeddings, 1, arguments.cache, arguments.cache)
            prefer(embeddings, 2, arguments.cache, WEIGHTS)
        if arguments.only != "adapter":
            fit_critic(embeddings, CRITIC)
    except VqgError as error:
        parser.exit(1, f"error: {error}\n")


if __name__ == "__main__":
    main()
