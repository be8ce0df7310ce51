"""The networks, one short file each."""
