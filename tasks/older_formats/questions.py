"""Those formats had a row for each photograph, with its questions as a list of texts."""

import pyarrow as pa

from vqg.tasks.merge.records import style_of


def a_question_a_row(table: pa.Table) -> pa.Table:
    if "questions" not in table.column_names or not len(table):
        return table
    rows = []
    for row in table.to_pylist():
        ranked: list[tuple[int | None, str | None]] = list(enumerate(row.pop("questions"), 1)) or [(None, None)]
        known = {"style": style_of(row["dataset"]), "answer": None, "confidence": None}
        rows += [row | known | {"rank": rank, "question": text} for rank, text in ranked]
    return pa.Table.from_pylist(rows)
