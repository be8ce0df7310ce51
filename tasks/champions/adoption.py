"""Names that other packages still import from here."""

from vqg.tasks.champions.data import data_name, version_of
from vqg.tasks.champions.record import all_data as all_bodies

__all__ = ["all_bodies", "data_name", "version_of"]
