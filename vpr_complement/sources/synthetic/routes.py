"""Ready-made drives through the synthetic site. `floor_plan` has a drawing of it.

The three mapping drives cover every corridor, each in one direction only:

| Corridor | Direction | Drives |
|---|---|---|
| y = 0 | east | map_1; map_3 as far as x = 21 |
| y = 6, with the hall | west | map_3 |
| y = 12 | east | map_2 |
| y = 24 | west | map_1; map_2 from x = 15 |
| x = 0 | south | map_1; map_2 and map_3 in part |
| x = 12 | south | map_1 |
| x = 21 | north | map_3 |
| x = 39 | north | map_1 |
| West twin | north, east, north | map_2 |
| East twin | north, east, north | map_3 |
"""

from dataclasses import replace

from vpr_complement.core.stamps import SECOND
from vpr_complement.sources.synthetic.drive import Drive
from vpr_complement.sources.synthetic.floor_plan import EAST_TWIN, WEST_TWIN
from vpr_complement.sources.synthetic.light import DAY, DUSK, FOG, GLARE, LAMPS

_QUERY = Drive(
    (30 + 0j, 39 + 0j, 39 + 6j, 21 + 6j, 21 + 12j, 39 + 12j, 39 + 18j),
    offset=0.5,
    lights=(DAY, GLARE, FOG, DUSK, LAMPS),
)
_DRIVES = {
    'map_1': Drive((12 + 12j, 12 + 0j, 39 + 0j, 39 + 24j, 24j, 0j, 12 + 0j), rate=5),
    'map_2': Drive((*WEST_TWIN, 24j, 12j, 39 + 12j), rate=5),
    'map_3': Drive((39 + 6j, 6j, 0j, 21 + 0j, *EAST_TWIN), rate=5),
    # At four junctions it takes a turn that no mapping drive took. It never enters a twin.
    'query': _QUERY,
    'query_reversed': _QUERY.reversed(),
    # It stands in the east twin for two seconds, and then drives out.
    'twin_start': Drive((23 + 18j, *EAST_TWIN[2:], 21 + 24j), offset=0.2, stops=((0, 2),)),
    # It drives 17 m before it enters the west twin, and 10 m after it leaves.
    'twin_through': Drive((3 + 24j, 24j, 12j, *WEST_TWIN, 5 + 24j), offset=-0.2),
}
DRIVES = {
    name: replace(drive, seed=index, start=drive.start + index * 600 * SECOND)
    for index, (name, drive) in enumerate(_DRIVES.items())
}
"""They start ten minutes apart, and each has noise of its own."""
MAPPING = 'map_1', 'map_2', 'map_3'
