"""`ask`."""

import json as jsonlib
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from vqg import api
from vqg.cli.options import Json, ModelName, Verbose, WorkspacePath
from vqg_models.errors import VqgError

if TYPE_CHECKING:
    from vqg_models.questioner import Answer

COLUMNS = {"image": str, "rank": int, "question": str, "confidence": float, "error": str}


def ask(
    photographs: Annotated[list[Path], typer.Argument(metavar="PHOTO|FOLDER ...", readable=False)],
    n: Annotated[int, typer.Option("-n", help="Questions for each photograph.")] = 5,
    model: ModelName = None,
    seed: Annotated[
        int | None, typer.Option(help="Another seed gives other samples. Default: the model's own.")
    ] = None,
    caption: Annotated[
        str | None, typer.Option(help='Context, such as "my sisters at the wedding", for a model that reads it.')
    ] = None,
    style: Annotated[str | None, typer.Option(metavar="natural|literal", help="VQG's manner, or VQA's.")] = None,
    starts_with: Annotated[str | None, typer.Option(help='The first words of each question, such as "why".')] = None,
    about: Annotated[str | None, typer.Option(help='One thing or topic to ask about, such as "the hat".')] = None,
    premise_check: Annotated[bool, typer.Option(help="Check that the things named are in the picture.")] = True,
    sampler: Annotated[str | None, typer.Option(help="A sampler by name, in place of -n.")] = None,
    json: Json = False,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE.parquet|csv", help="Write a table, a row a question.")
    ] = None,
    workspace: WorkspacePath = None,
    verbose: Verbose = False,
) -> None:
    """Ask questions about photographs. The exit status is 1 if any got none."""
    from vqg.tasks.exports import check_table_name, write_table

    if out:
        check_table_name(out)
    questioner = api.load(workspace, model)
    request = questioner.request(n, seed, style, starts_with, sampler, about, premise_check=premise_check)
    print(f"Model: {questioner.model.name} ({questioner.folder})", file=sys.stderr)
    answers = questioner.stream(photographs, request, caption)
    counts = {"answered": 0, "failed": 0}

    def shown(answer: "Answer") -> "Answer":
        counts["failed" if "error" in answer else "answered"] += 1
        if json:
            print(jsonlib.dumps(answer), flush=True)
        elif "error" in answer:
            print(f"{answer['image']}: {answer['error']}", file=sys.stderr)
        elif not out:
            print("\n  ".join([str(answer["image"]), *answer["questions"]]), flush=True)
        return answer

    def checked() -> Iterator["Answer"]:
        yield from map(shown, answers)
        if not any(counts.values()):
            raise VqgError(f"There are no pictures in {', '.join(map(str, photographs))}.")

    if out:
        write_table(out, COLUMNS, _rows(checked()))
    else:
        for _ in checked():
            pass
    if counts["failed"]:
        print(f"{counts['failed']:,} of {sum(counts.values()):,} pictures got no questions.", file=sys.stderr)
        raise typer.Exit(1)


def _rows(answers: Iterable["Answer"]) -> Iterator[dict[str, object]]:
    for answer in answers:
        image = str(answer["image"]).encode(errors="backslashreplace").decode()
        if "error" in answer:
            yield {"image": image, "error": answer["error"]}
        weighed = zip(answer.get("questions", ()), answer.get("confidence", ()), strict=True)
        for rank, (question, confidence) in enumerate(weighed, 1):
            yield {"image": image, "rank": rank, "question": question, "confidence": confidence}
