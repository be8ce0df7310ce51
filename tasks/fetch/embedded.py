"""Copies the pictures in a Parquet table's cells into the workspace, where each can be read on its own."""

import hashlib
from collections.abc import Mapping

from vqg.storage.files import replacing
from vqg.storage.parquet import Row
from vqg.storage.workspace import Workspace
from vqg.tasks.readers.columnar import Embedded, embedded_files


def unpack_pictures(workspace: Workspace, pictures: Mapping[str, Embedded]) -> list[Row]:
    """The ledger's row for each image id. Only files that are missing or damaged are written."""
    folder = (workspace.downloads / "embedded").relative_to(workspace.root).as_posix()
    paths = {one.sha256: f"{folder}/{one.sha256[:2]}/{one.sha256[2:32]}" for one in pictures.values()}
    present = workspace.digests.of([workspace.root / path for path in paths.values()])
    wanted = set(paths).difference(present)
    for table, column in {(one.table, one.column) for one in pictures.values() if one.sha256 in wanted}:
        for content in embedded_files(table, column):
            digest = hashlib.sha256(content).hexdigest()
            if digest in wanted:
                wanted.remove(digest)
                with replacing(workspace.root / paths[digest]) as scratch:
                    scratch.write_bytes(content)
    return [
        {"image_id": image_id, "url": "", "outcome": "ok", "detail": ""}
        | {"location": f"workspace:{paths[picture.sha256]}", "sha256": picture.sha256}
        for image_id, picture in pictures.items()
    ]
