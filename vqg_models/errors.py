"""The error for anything that a user can put right."""

import difflib
from collections.abc import Iterable


class VqgError(Exception):
    """The message names the file, row or setting at fault, and the next step."""


def unknown(kind: str, name: str, known: Iterable[str]) -> VqgError:
    """The error for a name that is not among `known`, which points to the nearest one."""
    names = list(known)
    nearest = difflib.get_close_matches(name, names, n=1, cutoff=0.0 if len(names) > 20 else 0.4)
    hint = f" Did you mean '{nearest[0]}'?" if nearest else ""
    choices = f" Choose from: {', '.join(names)}." if 0 < len(names) <= 20 else ""
    return VqgError(f"Unknown {kind} '{name}'.{hint}{choices}")
