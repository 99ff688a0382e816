"""Siamese fine-tuning with the contrastive loss, on hard negatives that each epoch mines anew."""

import copy
import io
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from vpr_complement.core.errors import VprError
from vpr_complement.core.files import atomically
from vpr_complement.core.parallel import Progress
from vpr_complement.training.pairs import Pairs
from vpr_complement.training.parameters import TRAINING


def contrastive_loss(descriptors: torch.Tensor, far: torch.Tensor) -> torch.Tensor:
    """Pull each pair together, and push each image's hardest negatives out to the margin.

    Rows 2n and 2n + 1 are a pair, and `far` marks each row's negatives. Distances are squared, as
    in the authors' code.
    """
    distances = (2 - 2 * descriptors @ descriptors.T).clamp(min=1e-8).sqrt()
    count = min(TRAINING.negatives, len(far))
    hardest = distances.masked_fill(~far, 2).topk(count, largest=False).values
    pulled = distances[::2, 1::2].diagonal().square().mean()
    return (pulled + (TRAINING.margin - hardest).clamp(min=0).square().sum(dim=1).mean()) / 2


def mine(descriptors: np.ndarray, far: np.ndarray) -> np.ndarray:
    """Order pairs so that each group is one pair and the unused pairs that most resemble it."""
    likeness = np.where(far, descriptors[::2] @ descriptors[1::2].T, -2)
    unused, order = np.ones(len(far), bool), []
    for anchor in range(len(far)):
        if unused[anchor]:
            unused[anchor] = False
            rest = np.flatnonzero(unused)
            hardest = rest[np.argsort(-likeness[anchor, rest])[: TRAINING.group_pairs - 1]]
            unused[hardest] = False
            order += [anchor, *hardest]
    return np.array(order)


class FineTuner:
    """Trains the parameters that require gradients. Batch normalisation stays as it was."""

    def __init__(
        self, module: nn.Module, pairs: Pairs, inputs_of: Callable[[np.ndarray], np.ndarray]
    ) -> None:
        self._pairs, self._inputs_of = pairs, inputs_of
        self.device = 'cuda' if torch.cuda.is_available() else 'cpu'
        self._module = module.eval().to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        if self.device == 'cuda':
            self.precision = torch.bfloat16 if torch.cuda.is_bf16_supported(False) else torch.half
        else:  # Without instructions for it, bf16 is slower.
            has_bf16 = 'bf16' in Path('/proc/cpuinfo').read_text()
            self.precision = torch.bfloat16 if has_bf16 else torch.float32
        self._scaler = torch.amp.GradScaler(self.device, enabled=self.precision == torch.half)

    def train(
        self, epochs: int, rate: float, checkpoint: Path, progress: Progress
    ) -> Iterator[tuple[int, float]]:
        """Yield each epoch's validation recall, from epoch 0, and leave the best one's weights."""
        named = [item for item in self._module.named_parameters() if item[1].requires_grad]
        if not named:
            raise VprError('the technique has no parameter to train; use --whitening-only')
        rates = [rate * (10 if name.endswith('exponent') else 1) for name, _ in named]
        optimiser = torch.optim.Adam([{'params': [each]} for _, each in named], fused=True)
        state: dict[str, Any] = {'recalls': [], 'best': None}
        if checkpoint.exists():
            state = torch.load(checkpoint, self.device, weights_only=True)
            self._module.load_state_dict(state['module'])
            optimiser.load_state_dict(state['optimiser'])
        yield from enumerate(state['recalls'])
        for epoch in range(len(state['recalls']), epochs + 1):
            batches = self._batches(epoch) if epoch else []
            for step, frames in enumerate(progress(batches, f'Epoch {epoch}', len(batches))):
                done = (epoch - 1 + (step + 0.5) / len(batches)) / epochs
                # The rate warms up over the first 5% of the steps, and falls along a cosine.
                pace = min(1, done / 0.05) * (1 + math.cos(math.pi * done)) / 2
                for group, peak in zip(optimiser.param_groups, rates, strict=True):
                    group['lr'] = peak * pace
                self._step(frames, optimiser)
            recall = self._pairs.recall(self._describe(self._pairs.validation))
            if recall >= max(state['recalls'], default=0):
                state['best'] = copy.deepcopy(self._module.state_dict())
            state['recalls'].append(recall)
            state |= {'module': self._module.state_dict(), 'optimiser': optimiser.state_dict()}
            content = io.BytesIO()  # PyTorch's own file writer garbles the error of a full disk.
            torch.save(state, content)
            with atomically(checkpoint) as scratch:
                scratch.write_bytes(content.getbuffer())
            yield epoch, recall
        self._module.load_state_dict(state['best'])
        self._module.to('cpu', memory_format=torch.contiguous_format)

    def _batches(self, epoch: int) -> list[np.ndarray]:
        pairs = np.random.default_rng(epoch).permutation(self._pairs.training)[
            : TRAINING.epoch_pairs
        ]
        order = mine(self._describe(pairs.ravel()), self._pairs.are_far(*pairs.T))
        size = TRAINING.batch_pairs
        return [pairs[order[n : n + size]].ravel() for n in range(0, len(order), size)]

    def _step(self, frames: np.ndarray, optimiser: torch.optim.Optimizer) -> None:
        far = torch.from_numpy(self._pairs.are_far(frames, frames)).to(self.device)
        optimiser.zero_grad()
        self._scaler.scale(contrastive_loss(self._forward(frames), far)).backward()
        self._scaler.step(optimiser)
        self._scaler.update()

    def _describe(self, frames: np.ndarray) -> np.ndarray:
        with torch.no_grad():
            batches = np.array_split(frames, math.ceil(len(frames) / (2 * TRAINING.batch_pairs)))
            return torch.cat([self._forward(each) for each in batches]).cpu().numpy()

    def _forward(self, frames: np.ndarray) -> torch.Tensor:
        images = torch.from_numpy(self._inputs_of(frames)).to(self.device)
        with torch.autocast(self.device, self.precision, self.precision != torch.float32):
            output = self._module(images.contiguous(memory_format=torch.channels_last))
        output = output[0] if isinstance(output, tuple) else output
        return nn.functional.normalize(output.flatten(1).float())
