"""The TF tree of one robot, from a bag that may hold those of several."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection

from vpr_complement.core.errors import VprError
from vpr_complement.geometry.tf import TransformTree
from vpr_complement.sources.bags.reader import BagReader

TF_TYPES = ('tf2_msgs/msg/TFMessage', 'tf/msg/tfMessage')
MAX_TRANSFORMS = 10_000_000
"""The most TF messages in a bag, and the most transforms that the robot's pose depends on."""

_STATIC = '_static'
_BASES = ('base_link', 'base_footprint')


def read_tree(
    reader: BagReader,
    topics: list[str],
    camera: str,
    asked: str,
    frames: Collection[str],
    choose: Callable[[list[str], str], str],
) -> TransformTree:
    """Join the TF topics that belong with the camera, or with the topic that was asked for.

    Topics that move the same frame are those of different robots, so they are never joined. If
    that leaves a choice that matters to `frames`, then `choose` makes it, or gives '' for neither.
    """
    trees = _read(reader, topics, frames)
    asked = asked.removesuffix(_STATIC)
    own = [name for name in trees if name == asked or _encloses(name, asked or camera)]
    own.sort(key=lambda name: (name == asked, len(name)), reverse=True)
    joined, needed = TransformTree(), _ancestors(trees.values(), frames)
    for name in own:  # The topics of the enclosing namespaces, the innermost first.
        if not joined.moving.keys() & trees[name].moving.keys():
            joined.merge(trees[name])
    # Other topics may still hold part of the tree, as that of motion capture does.
    others = [
        name
        for name, tree in sorted(trees.items())
        if name not in own
        and not joined.moving.keys() & tree.moving.keys()
        and not is_sibling(name, asked or camera)
    ]
    for name in others:
        moved = trees[name].moving.keys()
        if joined.moving.keys() & moved:
            continue
        rivals = [each for each in others if moved & trees[each].moving.keys() & needed]
        if chosen := choose(rivals, 'truth') if len(rivals) > 1 else name:
            joined.merge(trees[chosen])
    return joined


def top_of(tree: TransformTree, frame: str) -> list[str]:
    """Name the frame at the top of a frame's tree, if there is exactly one."""
    tops = tree.ancestors(frame) - tree.frames
    return list(tops) if len(tops) == 1 else []


def likely_bases(tree: TransformTree) -> list[str]:
    """List the frames that could be the robot's: by their names, or else all that move."""
    for name in _BASES:
        if found := sorted(frame for frame in tree.frames if frame.endswith(name)):
            return found
    # A robot's wheels move too, but only relative to the robot.
    return sorted(frame for frame in tree.moving if 'base_link' not in tree.ancestors(frame))


def base_under(tree: TransformTree, camera_frame: str) -> str:
    """Name the base that carries the camera, as in r1/base_link, or else the only one; or ''."""
    every = tree.frames.union(*map(tree.parents, tree.frames))
    for frames in (tree.ancestors(camera_frame), every):
        for name in _BASES:
            found = [frame for frame in frames if frame.endswith(name)]
            if name in found or len(found) == 1:
                return name if name in found else found[0]
    return ''


def _read(
    reader: BagReader, topics: list[str], frames: Collection[str]
) -> dict[str, TransformTree]:
    """Read one tree for each TF topic and its static companion."""
    too_many = (
        f'the bag has more than {MAX_TRANSFORMS:,} TF messages or transforms; give one of its '
        'files, or a topic of poses with --truth-topic'
    )
    if sum(reader.topics[name][1] for name in topics) > MAX_TRANSFORMS:
        raise VprError(too_many)
    trees: dict[str, TransformTree] = defaultdict(TransformTree)
    stored = 0
    for topic, _, message in reader.messages(topics):
        if not message:
            continue
        trees[topic.removesuffix(_STATIC)].add(message.transforms, static=topic.endswith(_STATIC))
        stored += len(message.transforms)
        if stored > MAX_TRANSFORMS:
            # Wheels, legs and arms may well be most of it, and can go.
            needed = _ancestors(trees.values(), frames)
            links = [item for tree in trees.values() for item in tree.moving.items()]
            for child, link in links:
                if child not in needed:
                    link.keep_last(1)
            stored = sum(len(link) for child, link in links if child in needed)
            if stored > MAX_TRANSFORMS:
                raise VprError(too_many)
    return trees


def _ancestors(trees: Collection[TransformTree], frames: Collection[str]) -> set[str]:
    """Give these frames and all that are above them, in any combination of the trees."""
    found = set(frames)
    for _ in trees:
        found = {above for tree in trees for frame in found for above in tree.ancestors(frame)}
    return found


def _encloses(topic: str, other: str) -> bool:
    """Say whether a topic is the standard TF topic of a namespace that holds another topic."""
    namespace, _, name = f'/{topic.lstrip("/")}'.rpartition('/')
    return name == 'tf' and f'/{other.lstrip("/")}'.startswith(f'{namespace}/')


def is_sibling(topic: str, other: str) -> bool:
    """Say whether two topics' namespaces differ only in their numbers, as in robot1 and robot2."""
    first, second = (name.lstrip('/').partition('/')[0] for name in (topic, other))
    return first != second and re.sub(r'\d+', '', first) == re.sub(r'\d+', '', second)
