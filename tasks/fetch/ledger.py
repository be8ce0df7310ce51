"""The table of each photograph's outcome, and what the user is told about those that are missing."""

import logging
from collections import Counter
from pathlib import Path

from vqg.storage.facts import Facts
from vqg.storage.parquet import Row, write_rows
from vqg.tasks.fetch.http import THROTTLED
from vqg.tasks.fetch.links import site_of
from vqg.tasks.fetch.settings import FetchSettings

log = logging.getLogger(__name__)

COLUMNS = {"image_id": str, "url": str, "outcome": str, "detail": str, "location": str, "sha256": str}


def write_ledger(path: Path, rows: list[Row], settings: FetchSettings) -> Facts:
    write_rows(path, COLUMNS, rows)
    outcomes = Counter(row["outcome"] for row in rows)
    log.info("fetch: %s", ", ".join(f"{count:,} {outcome}" for outcome, count in outcomes.most_common()))
    missing = [row for row in rows if row["outcome"] != "ok"]
    if missing:
        log.warning(
            "%s of %s photographs are missing, and the run goes on without them. %s",
            f"{len(missing):,}",
            f"{len(rows):,}",
            " ".join(_advice(missing, settings)),
        )
    return {"outcomes": dict(outcomes), "to_retry": outcomes["passing"]}


def _advice(missing: list[Row], settings: FetchSettings) -> list[str]:
    causes = Counter(row["detail"] for row in missing).most_common(3)
    advice = ["The commonest causes: " + "; ".join(f"{cause} ({count:,})" for cause, count in causes) + "."]
    passing = sum(row["outcome"] == "passing" for row in missing)
    if passing:
        advice.append(
            f"{passing:,} may yet come: a run asks again after {settings.retry_hours:g} hours, "
            "or at once with fetch.retry_hours=0."
        )
    turned_away = (row for row in missing if row["detail"] in ("HTTP 403", THROTTLED))
    if not settings.contact and any(site_of(row["url"]).endswith(".wikimedia.org") for row in turned_away):
        advice.append("Wikimedia wants to know who is asking: give your e-mail address as fetch.contact.")
    return advice
