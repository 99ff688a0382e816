"""A symbolic link to the map in use. Nodes that were given the link follow it when it changes."""

from pathlib import Path

from vpr_complement.maps.map import MANIFEST, Map


def previous(link: Path) -> Path:
    """Say where the link to the map before is."""
    return link.with_name(f'{link.name}.previous')


def related_ids(place_map: Map, link: Path) -> list[int]:
    """List the maps whose selection files suit this one: its ancestors, and the one it replaced."""
    before = [Map(previous(link))] if (previous(link) / MANIFEST).is_file() else []
    return [each for one in (place_map, *before) for each in one.lineage]
