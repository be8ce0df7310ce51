"""`ask`."""

import json as jsonlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from vqg import api
from vqg.cli.options import Base, Instruction, Json, ModelName, Overwrite, Server, Verbose, WorkspacePath
from vqg_models.errors import VqgError

if TYPE_CHECKING:
    from vqg_models.questioner import Reply


def ask(
    photographs: Annotated[list[Path], typer.Argument(metavar="PHOTO|FOLDER|TABLE ...", readable=False)],
    n: Annotated[int, typer.Option("-n", help="Questions for each photograph.")] = 5,
    model: ModelName = None,
    base: Base = None,
    server: Server = None,
    judge: Annotated[
        str | None, typer.Option(metavar="NAME", help="A chat model to check the questions, in place of its own judge.")
    ] = None,
    judge_server: Annotated[
        str | None, typer.Option(metavar="URL|local", help="Where the judge is. Default: on --server, or else local.")
    ] = None,
    judge_singly: Annotated[
        bool, typer.Option("--judge-singly", help="For a judge too small to label a list: two requests a question.")
    ] = False,
    device: Annotated[str, typer.Option(metavar="auto|cpu|cuda", help="Where a model in this process runs.")] = "auto",
    seed: Annotated[
        int | None, typer.Option(help="Another seed gives other samples. Default: the model's own.")
    ] = None,
    caption: Annotated[
        str | None, typer.Option(help='Context, such as "my sisters at the wedding", for a model that reads it.')
    ] = None,
    style: Annotated[str | None, typer.Option(metavar="natural|literal", help="VQG's manner, or VQA's.")] = None,
    starts_with: Annotated[str | None, typer.Option(help='The first words of each question, such as "why".')] = None,
    about: Annotated[str | None, typer.Option(help='One thing or topic to ask about, such as "the hat".')] = None,
    instruction: Instruction = None,
    premise_check: Annotated[bool, typer.Option(help="Have the model's judge check each question.")] = True,
    sampler: Annotated[str | None, typer.Option(help="A sampler by name, in place of -n.")] = None,
    json: Json = False,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE.parquet|csv", help="Write a table, a row a question.")
    ] = None,
    overwrite: Overwrite = False,
    workspace: WorkspacePath = None,
    verbose: Verbose = False,
) -> None:
    """Ask questions about photographs. A table can give each its own caption. The exit status is 1 if any got none."""
    from vqg.tasks.exports import out_table, write_table
    from vqg.tasks.generate.written import QUESTION
    from vqg.tasks.readers.captioned import with_captions

    if judge and not premise_check:
        raise VqgError("Give --judge or --no-premise-check, not both.")
    table = out_table(out, "ask", overwrite=overwrite) if out else None
    if table and table.earlier and (missing := [path for path in photographs if not os.path.exists(path)]):  # noqa: PTH110
        raise VqgError(f"There is no {missing[0]}, so {out} is left as it was. Check the name.")
    pictures, captions = with_captions(photographs, caption)
    questioner = api.load(
        workspace,
        model,
        device,
        base=base,
        server=server,
        judge=judge,
        judge_server=judge_server,
        judge_singly=judge_singly,
    )
    request = questioner.request(
        n, seed, style, starts_with, sampler, about, premise_check=premise_check, instruction=instruction
    )
    print(f"Model: {questioner.model.name} ({base or questioner.folder})", file=sys.stderr)
    counts = {"answered": 0, "failed": 0}

    def shown() -> Iterator["Reply"]:
        for reply in questioner.stream(pictures, request, captions):
            counts["failed" if reply.error else "answered"] += 1
            if json:
                print(jsonlib.dumps(reply.plain()), flush=True)
            elif reply.error:
                print(f"{reply.image}: {reply.error}", file=sys.stderr)
            elif not out:
                print("\n  ".join([str(reply.image), *(question.text for question in reply.questions)]), flush=True)
            if reply.note and not json:
                print(f"{reply.image}: {reply.note}", file=sys.stderr)
            yield reply
        if not any(counts.values()):
            raise VqgError(f"There are no pictures in {', '.join(map(str, photographs))}.")

    if table:
        write_table(table, {"image": str} | QUESTION | {"error": str}, map(_rows, shown()))
    else:
        for _ in shown():
            pass
    if counts["failed"]:
        print(f"{counts['failed']:,} of {sum(counts.values()):,} pictures got no questions.", file=sys.stderr)
        raise typer.Exit(1)


def _rows(reply: "Reply") -> list[dict[str, Any]]:
    from vqg.tasks.generate.written import question_rows

    image = str(reply.image).encode(errors="backslashreplace").decode()
    return [{"image": image, **row, "error": reply.error} for row in question_rows(reply.questions)]
