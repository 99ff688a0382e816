"""Hypotheses and places as point clouds, which RViz draws and any language can write."""

import math
from functools import cache

import numpy as np
from sensor_msgs.msg import PointCloud2, PointField

from vpr_complement.core.errors import VprError
from vpr_complement.core.records import Hypothesis
from vpr_complement.core.stamps import Stamp
from vpr_complement.fusion.calibration import shortlist, shortlist_evidence
from vpr_complement.geometry.places import MAX_PLACES
from vpr_complement.maps.map import Map
from vpr_complement.ros.codecs.messages import as_bytes, header

_KINDS = {1: 'i1', 2: 'u1', 3: 'i2', 4: 'u2', 5: 'i4', 6: 'u4', 7: 'f4', 8: 'f8'}
_WHOLE = ('place', 'map_id')
_POINT = ('x', 'y', 'z', 'place', 'score', 'evidence', 'map_id', 'latency')
_PLACE = ('x', 'y', 'z', 'place', 'yaw')
_UNREADABLE = PointField(name='unreadable', offset=0, datatype=PointField.FLOAT32, count=1)
_MAX_EVIDENCE = math.sqrt(MAX_PLACES)
"""None of n values lies more than the root of n standard deviations from their mean."""
_MAX_LATENCY = 86_400.0


@cache
def _layout(names: tuple[str, ...]) -> tuple[np.dtype, list[PointField]]:
    """Give a point's layout, for NumPy and for ROS. Each field takes four bytes."""
    codes = [PointField.UINT32 if name in _WHOLE else PointField.FLOAT32 for name in names]
    fields = [
        PointField(name=name, offset=4 * index, datatype=codes[index], count=1)
        for index, name in enumerate(names)
    ]
    return np.dtype([(each.name, '<' + _KINDS[each.datatype]) for each in fields]), fields


def _cloud(stamp: Stamp, frame_id: str, points: np.ndarray, *more: PointField) -> PointCloud2:
    return PointCloud2(
        header=header(stamp, frame_id),
        height=1,
        width=len(points),
        fields=[*_layout(points.dtype.names)[1], *more],
        point_step=points.itemsize,
        row_step=points.nbytes,
        data=as_bytes(points.tobytes()),
        is_dense=True,
    )


def encode_places(place_map: Map) -> PointCloud2:
    """Make a cloud of the map's places. Its stamp is 0, since it holds at any time."""
    places = place_map.places
    points = np.zeros(len(places), _layout(_PLACE)[0])
    points['x'], points['y'], points['z'] = places.positions.T
    points['place'], points['yaw'] = np.arange(len(places)), places.yaws
    return _cloud(0, place_map.frame_id, points)


def encode_hypothesis(stamp: Stamp, hypothesis: Hypothesis | None, place_map: Map) -> PointCloud2:
    """Make a cloud. None marks an unreadable frame, which does not count as a miss."""
    shown = hypothesis or Hypothesis()
    points = np.zeros(len(shown.places), _layout(_POINT)[0])
    points['x'], points['y'], points['z'] = place_map.places.positions[shown.places].T
    points['place'] = shown.places
    points['score'], points['evidence'] = shown.scores, shown.evidence
    points['map_id'], points['latency'] = place_map.map_id, shown.latency
    return _cloud(stamp, place_map.frame_id, points, *([] if hypothesis else [_UNREADABLE]))


def decode_hypothesis(cloud: PointCloud2, place_map: Map) -> Hypothesis | None:
    """Read anyone's cloud, refusing one that is malformed or of another map."""
    fields = {field.name: field for field in cloud.fields}
    if _UNREADABLE.name in fields:
        return None
    if not (count := cloud.width * cloud.height):
        return Hypothesis()

    def column(name: str) -> np.ndarray:
        try:
            kind = ('>' if cloud.is_bigendian else '<') + _KINDS[fields[name].datatype]
            if count * max(cloud.point_step, 1) > len(cloud.data):
                raise ValueError
            strides = (cloud.row_step, cloud.point_step)
            shape = (cloud.height, cloud.width)
            return np.ndarray(shape, kind, cloud.data, fields[name].offset, strides).ravel()
        except (KeyError, TypeError, ValueError):
            raise VprError(f'it has no readable field {name}') from None

    if 'map_id' in fields and (other := column('map_id')[0].item()) != place_map.map_id:
        raise VprError(f'it is of map {other:.0f}, and this is map {place_map.map_id}')
    places, scores = column('place'), column('score').astype(np.float32)
    if not ((places >= 0) & (places < len(place_map.places)) & (places.round() == places)).all():
        raise VprError(f'it names a place that is not one of 0 to {len(place_map.places) - 1}')
    evidence = column('evidence').astype(np.float32) if 'evidence' in fields else None
    if not np.isfinite(scores).all() or not (evidence is None or np.isfinite(evidence).all()):
        raise VprError('it holds a score or evidence that is not finite')
    if evidence is not None and np.abs(evidence).max() > _MAX_EVIDENCE:
        raise VprError('its evidence is too large to be in standard deviations')
    # Sort by score, and keep only the best point of a place that is named twice.
    order = np.argsort(-scores, kind='stable')
    order = order[np.sort(np.unique(places[order], return_index=True)[1])]
    if evidence is None:
        order = order[shortlist(scores[order], scores[order])]
        listed = shortlist_evidence(scores[order])
    else:
        order = order[shortlist(scores[order], evidence[order])]
        listed = evidence[order]
    latency = float(column('latency')[0]) if 'latency' in fields else math.nan
    latency = latency if 0 <= latency < _MAX_LATENCY else math.nan
    return Hypothesis(places[order].astype(np.uint32), scores[order], listed, latency)
