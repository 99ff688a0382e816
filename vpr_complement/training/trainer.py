"""From recordings to a trained technique: fine-tune if it can be, and then whiten. It resumes."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from vpr_complement.core.errors import VprError
from vpr_complement.core.output import check_plan, keep_apart, writing
from vpr_complement.core.parallel import Progress, in_parallel, silently
from vpr_complement.core.records import Frame, Match
from vpr_complement.core.settings import make_settings, refuse_unknown, setting
from vpr_complement.evaluation.truth_check import check_matches
from vpr_complement.geometry.places import Places
from vpr_complement.maps.building.describing import Describe, Describer, describe_places
from vpr_complement.maps.building.fitting import Fitter
from vpr_complement.maps.building.images import Images
from vpr_complement.maps.building.keyframe_policy import KeyframePolicy
from vpr_complement.maps.building.keyframes import select_keyframes
from vpr_complement.maps.layout import INDEXES
from vpr_complement.maps.manifest import TechniqueRecord
from vpr_complement.maps.naming import named_techniques, paths_in
from vpr_complement.maps.record import store
from vpr_complement.maps.search.rows import Rows
from vpr_complement.maps.trained import TRAINED_TECHNIQUE, write_trained
from vpr_complement.runtime.export import module_of
from vpr_complement.runtime.network import SIDE
from vpr_complement.runtime.weights import InMemory, OnnxFile
from vpr_complement.sources.detect import open_sources
from vpr_complement.sources.pixels import decode
from vpr_complement.sources.source import Source, SourceOptions
from vpr_complement.techniques.heads import Head
from vpr_complement.techniques.methods.gem import Gem
from vpr_complement.techniques.technique import CENTRE, WHITENING, Embedding, Technique
from vpr_complement.techniques.view import View
from vpr_complement.training.pairs import Pairs
from vpr_complement.training.whitening import learn_whitening

_NAME = 'untrained'


@dataclass(frozen=True)
class TrainingSettings:
    """How a technique is trained."""

    radius: float | None = setting(
        None, 'metres within which two frames show one place; by default two place spacings'
    )
    epochs: int = setting(6, 'epochs of fine-tuning', 1, 10_000)
    learning_rate: float = setting(3e-4, "Adam's peak rate", 1e-9, 1)
    whitening_only: bool = setting(False, 'skip fine-tuning: quick, and for any global descriptor')


def train(
    sources: Sequence[Path | str],
    out: Path | str,
    technique: str = 'gem',
    *,
    overwrite: bool = False,
    progress: Progress = silently,
    say: Callable[[str], None] = print,
    **settings: Any,
) -> None:
    """Train a technique on recordings of one route. Settings are named as the command's flags."""
    refuse_unknown(settings, TrainingSettings, KeyframePolicy, SourceOptions)
    training, policy = (
        make_settings(TrainingSettings, settings),
        make_settings(KeyframePolicy, settings),
    )
    named = list(named_techniques(technique).values())
    if len(named) != 1:
        raise VprError(f'--technique must name one technique, not {len(named)}')
    keep_apart(Path(out), *sources, settings.get('truth'), *paths_in(technique))
    TRAINED_TECHNIQUE.check(Path(out), overwrite=overwrite)
    recordings = open_sources(list(map(Path, sources)), make_settings(SourceOptions, settings))
    Trainer(recordings, named[0], training, policy, progress).train(
        Path(out), say, overwrite=overwrite
    )


def can_fine_tune(technique: Technique) -> bool:
    """Say whether PyTorch modules give the technique's descriptor from end to end."""
    exported = any(isinstance(weights, OnnxFile) for weights in technique.sources())
    return isinstance(technique, Embedding) and not technique.needs_fitting and not exported


class Trainer:
    """One training. Making it checks the inputs and pairs the frames, but writes nothing."""

    def __init__(
        self,
        sources: Sequence[Source],
        technique: Technique,
        settings: TrainingSettings,
        policy: KeyframePolicy,
        progress: Progress,
    ) -> None:
        if technique.index == 'regions' or technique.trained_on:
            raise VprError('only a global descriptor that is not trained already can be trained')
        for source in sources:
            source.require_truth()
        self._technique, self._settings, self._progress = technique, settings, progress
        self._keyframes = [
            select_keyframes(source, policy, progress=progress) for source in sources
        ]
        places = [each.places for each in self._keyframes]
        self.pairs = Pairs(places, places[0].radius(settings.radius))
        technique.check()

    def train(self, out: Path, say: Callable[[str], None], *, overwrite: bool = False) -> None:
        """Write the technique, going on from what an interrupted training has left."""
        technique = self._technique
        plan = {
            'recordings': [each.identity for each in self._keyframes],
            'technique': [technique.kind, *(w.origin for w in technique.sources())],
            **dataclasses.asdict(self._settings),
        }
        with writing(out, TRAINED_TECHNIQUE, overwrite=overwrite, resume=True) as folder:
            work = folder / 'work'
            check_plan(work, plan, out)
            record, descriptors = self._describe(work)
            self._check_truth(work, record, descriptors)
            recalls: dict[str, Any] = {}
            if can_fine_tune(technique) and not self._settings.whitening_only:
                recalls['epochs'] = self._fine_tune(work, say)
                _, descriptors = self._describe(work)
            if isinstance(technique, Head):
                recalls = self._train_head(work, descriptors, say)
            else:
                recalls |= self._whiten(descriptors, say)
            write_trained(folder, self._technique, plan | {'recall': recalls})

    def _train_head(
        self, work: Path, descriptors: list[Rows], say: Callable[[str], None]
    ) -> dict[str, Any]:
        """Fit a head on all the recordings, and compare it with that of the first one alone."""
        pairs = self.pairs
        alone = pairs.recall(_by_frame(descriptors)(pairs.validation))
        images, places = self._frames(np.unique(pairs.training))
        self._fit(work, images, places)
        frames = self._frames(pairs.validation)[0].frames(range(len(pairs.validation)))
        described = in_parallel(
            lambda f: self._technique.descriptor(View(decode(f.picture))), frames
        )
        trained = pairs.recall(np.array(list(described)))
        say(f'Validation Recall@1 from {alone:.3f}, with one recording, to {trained:.3f}')
        return {'first_recording_alone': alone, 'trained': trained}

    def _frames(self, numbers: np.ndarray) -> tuple[Images, Places]:
        """Give some frames and their places, counting through all the recordings."""
        parts = [each.places.rows for each in self._keyframes]
        rows = np.concatenate(parts)
        rows['recording'] = np.repeat(np.arange(len(parts)), list(map(len, parts)))
        places = Places(rows[numbers])
        sources = [each.source for each in self._keyframes]
        return Images(sources, places.recordings, places.stamps), places

    def _fine_tune(self, work: Path, say: Callable[[str], None]) -> list[float]:
        from torch import nn

        from vpr_complement.training.finetune import FineTuner

        technique, settings = self._technique, self._settings
        image = decode(next(self._keyframes[0].images.frames([0])).picture)
        if isinstance(technique, Gem):  # Enlarging thumbnails further costs time and adds nothing.
            # So each side is twice the image's, rounded up to ResNet's stride of 32, at most.
            sides = (min(SIDE, -(-length // 16) * 32) for length in image.shape[:2])
            technique.height, technique.width = sides
        shape = technique.prepare(View(image)).shape

        def prepare(frame: Frame) -> dict[str, np.ndarray]:
            return {_NAME: technique.prepare(technique.exposed(View(decode(frame.picture))))}

        module = nn.Sequential(*map(module_of, technique.networks))
        inputs = self._gather(work / 'inputs', partial(in_parallel, prepare), shape[1:])
        tuner = FineTuner(module, self.pairs, _by_frame(inputs))
        say(f'Fine-tuning on {len(self.pairs.training)} pairs: {tuner.device}, {tuner.precision}')
        recalls = []
        for epoch, recall in tuner.train(
            settings.epochs, settings.learning_rate, work / 'checkpoint.pt', self._progress
        ):
            recalls.append(recall)
            say(f'Epoch {epoch}: validation Recall@1 {recall:.3f}')
        weights = InMemory(module, f'{", ".join(technique.weights())}, fine-tuned')
        technique.networks = [
            dataclasses.replace(
                technique.networks[0],
                name='tuned',
                weights=weights,
                builder=None,
                input_shape=shape,
            )
        ]
        return recalls

    def _check_truth(self, work: Path, record: TechniqueRecord, descriptors: list[Rows]) -> None:
        """Refuse a recording whose images contradict its poses on the first recording's route."""
        first, *others = descriptors
        kind, places = INDEXES[record.index], self._keyframes[0].places
        (folder := work / 'index').mkdir(exist_ok=True)
        kind.write(folder, first)
        index = kind.open(folder, len(places))
        for each, rows in zip(self._keyframes[1:], others, strict=True):
            stamps = each.places.rows['stamp'].tolist()
            frames = (
                (stamps[number], each.places.pose(number), {_NAME: Match(index.compare(row))})
                for number, row in enumerate(rows)
            )
            check_matches(places, self.pairs.radius, frames).require_sound(each.source.path)

    def _describe(self, work: Path) -> tuple[TechniqueRecord, list[Rows]]:
        """Describe every frame with the technique as it now is."""
        self._fit(work, self._keyframes[0].images, self._keyframes[0].places)
        record = store(work, _NAME, self._technique)
        describe = Describer(work, {_NAME: record}).describe_all
        return record, self._gather(work / record.fingerprint[:16], describe, record.shape)

    def _fit(self, work: Path, images: Images, places: Places) -> None:
        route = all(each.is_route for each in images.sources)
        fitter = Fitter(work, images, places, route=route, exact=False)
        self._technique = dict(fitter.fit({_NAME: self._technique}, self._progress))[_NAME]

    def _whiten(self, descriptors: list[Rows], say: Callable[[str], None]) -> dict[str, Any]:
        technique, descriptors_of = self._technique, _by_frame(descriptors)
        plain = self.pairs.recall(descriptors_of(self.pairs.validation))
        centre, matrix, whitened = learn_whitening(self.pairs, descriptors_of)
        technique.fitted |= {CENTRE: centre, WHITENING: matrix}
        say(f'Whitening: validation Recall@1 from {plain:.3f} to {whitened:.3f}')
        return {'before_whitening': plain, 'whitened': whitened}

    def _gather(self, folder: Path, describe: Describe, shape: Sequence[int]) -> list[Rows]:
        """Write what `describe` gives for every keyframe to disk, in a file for each recording."""
        files = [Rows(folder / str(n), shape, exact=False) for n in range(len(self._keyframes))]
        for each, rows in zip(self._keyframes, files, strict=True):
            describe_places(each.images, describe, {_NAME: rows}, self._progress)
        return files


def _by_frame(files: Sequence[Rows]) -> Callable[[np.ndarray], np.ndarray]:
    """Give a way to read rows by frame number, counting through all the files."""
    parts = [rows.mapped() for rows in files]
    starts = np.cumsum([0, *map(len, parts)])

    def read(frames: np.ndarray) -> np.ndarray:
        owners = starts.searchsorted(frames, 'right') - 1
        rows = [parts[n][frame - starts[n]] for n, frame in zip(owners, frames, strict=True)]
        return np.array(rows, np.float32)

    return read
