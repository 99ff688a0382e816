"""Requests, candidates, verifications, selections, outcomes and statistics as diagnostic arrays.

Values are JSON, but for plain text, and nested fields are spelled with dots. See docs/nodes.md.
"""

import dataclasses
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue

from vpr_complement.core.records import (
    NOWHERE,
    Answer,
    Fix,
    FrameRequest,
    Plan,
    Pose,
    Selection,
    Truth,
    Verification,
    ViewChange,
)
from vpr_complement.core.stamps import Stamp, stamp_of
from vpr_complement.evaluation.figures import Summary
from vpr_complement.ros.codecs.messages import header

_TEXT = {'reason', 'source'}
_OWN_STATUS = {'techniques', 'pairs', 'selected', 'recent'}


def status(
    name: str, values: Mapping[str, Any], message: str = '', level: bytes = DiagnosticStatus.OK
) -> DiagnosticStatus:
    """Make a status."""
    pairs = [KeyValue(key=key, value=text) for key, text in _flatten(values)]
    return DiagnosticStatus(name=name, level=level, message=message, values=pairs)


def array(stamp: Stamp, *statuses: DiagnosticStatus) -> DiagnosticArray:
    """Make an array."""
    return DiagnosticArray(header=header(stamp), status=list(statuses))


def values_of(entry: DiagnosticStatus) -> dict[str, Any]:
    """Read a status's values."""
    values: dict[str, Any] = {}
    for pair in entry.values:
        *parents, key = pair.key.split('.')
        inner = values
        for parent in parents:
            inner = inner.setdefault(parent, {})
        inner[key] = pair.value if key in _TEXT and not parents else json.loads(pair.value)
    return values


def _flatten(values: Mapping[str, Any], prefix: str = '') -> Iterator[tuple[str, str]]:
    for key, value in values.items():
        if isinstance(value, dict):
            yield from _flatten(value, f'{prefix}{key}.')
        elif key in _TEXT and not prefix:
            yield key, value
        else:
            yield prefix + key, json.dumps(sorted(value) if isinstance(value, frozenset) else value)


def encode_request(request: FrameRequest) -> DiagnosticArray:
    """Write a frame request."""
    values = {key: value for key, value in vars(request).items() if key != 'stamp'}
    return array(request.stamp, status('ticket', values))


def decode_request(message: DiagnosticArray) -> FrameRequest:
    """Read a frame request."""
    values = values_of(message.status[0])
    expected, asleep, summoned = (
        frozenset(values[key]) for key in ('expected', 'asleep', 'summoned')
    )
    counts = values['dropped'], values['number']
    view = ViewChange(values['view'])
    return FrameRequest(
        stamp_of(message), expected, asleep, summoned, *counts, values['carried'], view
    )


def encode_plan(plan: Plan) -> DiagnosticArray:
    """Write the cascade's plan."""
    values = {key: value for key, value in vars(plan).items() if key != 'stamp'}
    return array(plan.stamp, status('plan', values))


def decode_plan(message: DiagnosticArray) -> Plan:
    """Read the cascade's plan."""
    values = values_of(message.status[0])
    return Plan(stamp_of(message), **{key: _as_tuples(value) for key, value in values.items()})


def encode_candidates(
    stamp: Stamp, selection: Selection, places: Sequence[int], map_id: int
) -> DiagnosticArray:
    """Write what the selector knows of a frame before it is verified."""
    values = {**vars(selection), 'places': list(map(int, places)), 'map_id': map_id}
    return array(stamp, status('candidates', values))


def decode_candidates(message: DiagnosticArray) -> tuple[Selection, tuple[int, ...], int]:
    """Read a frame's selection, its candidate places, and the id of their map."""
    values = values_of(message.status[0])
    return _decode_selection(values), tuple(values['places']), values['map_id']


def encode_verification(stamp: Stamp, found: Verification | None, map_id: int) -> DiagnosticArray:
    """Write what geometry found. None says that this frame, and all before it, were passed over."""
    fields = found and vars(found) | {'fixes': list(map(_encode_fix, found.fixes))}
    return array(stamp, status('verification', {'found': fields, 'map_id': map_id}))


def decode_verification(message: DiagnosticArray, map_id: int) -> Verification | None:
    """Read what geometry found. What it found on another map counts as nothing."""
    values = values_of(message.status[0])
    if values['found'] is None or values['map_id'] != map_id:
        return None
    fields = {key: _as_tuples(value) for key, value in values['found'].items()}
    fields['fixes'] = tuple(map(_decode_fix, fields['fixes']))
    return Verification(**fields)


def encode_answer(stamp: Stamp, answer: Answer, **more: Any) -> DiagnosticArray:
    """Write the selector's answer, and any further values."""
    fix = answer.fix and _encode_fix(answer.fix)
    values = {**vars(answer.selection), 'place': answer.place, 'fix': fix, **more}
    values |= {'odometry': _encode_pose(answer.odometry), 'passed_over': answer.passed_over}
    return array(stamp, status('selection', values, '+'.join(answer.selection.techniques)))


def decode_answer(message: DiagnosticArray) -> tuple[Answer, dict[str, Any]]:
    """Read the selector's answer, and all of the message's values."""
    values = values_of(message.status[0])
    fix, odometry = values['fix'] and _decode_fix(values['fix']), _decode_pose(values['odometry'])
    selection = _decode_selection(values)
    return Answer(selection, values['place'], fix, odometry, values['passed_over']), values


def _decode_selection(values: Mapping[str, Any]) -> Selection:
    asleep, summoned = frozenset(values['asleep']), frozenset(values['summoned'])
    return Selection(tuple(values['techniques']), values['reason'], asleep, summoned)


def _encode_fix(fix: Fix) -> dict[str, Any]:
    variances = {'position_variance': fix.position_variance, 'yaw_variance': fix.yaw_variance}
    return vars(fix) | {'pose': _encode_pose(fix.pose)} | variances


def _decode_fix(values: Mapping[str, Any]) -> Fix:
    fields = {each.name: _as_tuples(values[each.name]) for each in dataclasses.fields(Fix)}
    fields['pose'] = _decode_pose(values['pose']) or NOWHERE
    return Fix(**fields)


def _as_tuples(value: Any) -> Any:
    return tuple(map(_as_tuples, value)) if isinstance(value, list) else value


def _encode_pose(pose: Pose | None) -> list[float | None] | None:
    return [None if math.isnan(part) else part for part in pose] if pose else None


def _decode_pose(parts: list[float | None] | None) -> Pose | None:
    return Pose(*(math.nan if part is None else part for part in parts)) if parts else None


def encode_outcome(stamp: Stamp, truth: Truth | None) -> DiagnosticArray:
    """Write what was right for a frame."""
    places = truth.places.tolist() if truth else None
    pose = _encode_pose(truth.pose if truth else None)
    return array(stamp, status('outcome', {'right_places': places, 'pose': pose}))


def decode_outcome(message: DiagnosticArray) -> Truth | None:
    """Read what was right for a frame."""
    values = values_of(message.status[0])
    if values['right_places'] is None:
        return None
    return Truth(np.array(values['right_places'], int), _decode_pose(values['pose']))


def encode_statistics(stamp: Stamp, summary: Mapping[str, Any]) -> DiagnosticArray:
    """Write a summary: a status for the run, the selector, each technique and each pair."""
    recent = summary['recent']
    run = {key: value for key, value in summary.items() if key not in _OWN_STATUS}
    statuses = [
        status('run', run),
        status('selected', summary['selected'] | {'recent': recent['selected']}),
    ]
    for group in ('techniques', 'pairs'):
        for name, figures in summary[group].items():
            statuses.append(status(f'{group}/{name}', figures | {'recent': recent[group][name]}))
    return array(stamp, *statuses)


def decode_statistics(message: DiagnosticArray) -> Summary:
    """Read a summary. Each entry keeps its recent figures inside it."""
    run, selected, *entries = message.status
    summary: Any = {'techniques': {}, 'pairs': {}, 'latency_ms': {}, **values_of(run)}
    summary['selected'] = values_of(selected)
    for entry in entries:
        group, name = entry.name.split('/')
        summary[group][name] = values_of(entry)
    return summary
