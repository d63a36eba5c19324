"""One encoder per view."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn


class MultiViewLogits(nn.Module):
    """Run each view through its own encoder, and stack the logits as `TrustedLoss` takes them.

    Parameters
    ----------
    encoders : list or dict of modules
        Each returns (N, K) logits, or an object that holds them as `.logits`. Their order is the
        order of the view axis.
    """

    def __init__(self, encoders: Iterable[nn.Module] | Mapping[str, nn.Module]) -> None:
        super().__init__()
        self.encoders: nn.ModuleDict | nn.ModuleList
        if isinstance(encoders, Mapping | nn.ModuleDict):
            self.encoders = nn.ModuleDict(dict(encoders.items()))
        else:
            self.encoders = nn.ModuleList(encoders)
        if len(self.encoders) == 0:
            raise ValueError("encoders is empty: give one module per view.")

    def forward(
        self, views: Sequence[Any] | Mapping[str, Any], mask: Tensor | None = None
    ) -> Tensor:
        """Return (N, V, K) logits.

        Parameters
        ----------
        views : list, or dict with the encoders' names
            Each encoder's input, samples first. A view that is a dict is unpacked as keywords.
        mask : (N, V) bool tensor, optional
            True where a view is present. A missing row may hold anything, NaN included: no
            encoder sees it, and its logits are 0. Give the loss the same mask.
        """
        pairs = self._pair_up(views)
        if mask is not None:
            if mask.dim() != 2 or mask.shape[1] != len(pairs) or mask.is_floating_point():
                raise ValueError(
                    f"mask must be boolean with shape (samples, {len(pairs)}), "
                    f"got {mask.dtype} with shape {tuple(mask.shape)}."
                )
            mask = mask.bool()
        outputs = []
        for index, (encoder, view) in enumerate(pairs):
            if mask is not None:
                view = _fill_missing_rows(view, mask[:, index])
            output = encoder(**view) if isinstance(view, Mapping) else encoder(view)
            outputs.append(getattr(output, "logits", output))
        if not all(isinstance(o, Tensor) and o.dim() == 2 for o in outputs) or any(
            o.shape != outputs[0].shape for o in outputs
        ):
            found = [tuple(o.shape) if isinstance(o, Tensor) else type(o) for o in outputs]
            raise ValueError(f"Every encoder must return (samples, classes) logits, got {found}.")
        logits = torch.stack(outputs, dim=1)
        return logits if mask is None else logits.masked_fill(~mask[..., None], 0)

    def _pair_up(self, views: Sequence[Any] | Mapping[str, Any]) -> list[tuple[nn.Module, Any]]:
        if isinstance(views, Tensor):
            raise TypeError("views must be a list with one input per encoder, not one tensor.")
        if isinstance(self.encoders, nn.ModuleDict):
            names, encoders = list(self.encoders.keys()), list(self.encoders.values())
        else:
            names, encoders = [], list(self.encoders)
        if isinstance(views, Mapping):
            if not names or set(views) != set(names):
                expected = f"the names {names}" if names else "no names, so views must be a list"
                raise ValueError(f"views has the keys {list(views)}; the encoders have {expected}.")
            views = [views[name] for name in names]
        if len(views) != len(encoders):
            raise ValueError(f"Got {len(views)} views for {len(encoders)} encoders.")
        return list(zip(encoders, views, strict=True))


def _fill_missing_rows(view: Any, present: Tensor) -> Any:
    """Put the present rows, in turn, in place of the missing ones.

    Zeros would skew batch statistics and are not valid input to every encoder. Dropping the rows
    would make shapes depend on data, which stalls a GPU and breaks a compiled graph.
    """
    count = present.sum()
    turn = (~present).cumsum(0) % count.clamp(min=1)
    rows = torch.arange(present.shape[0], device=present.device)
    present_first = torch.where(present, rows, rows + 2**40).argsort()  # ONNX has no stable sort
    source = torch.where(present, rows, present_first[turn])

    def fill(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {key: fill(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            items = [fill(item) for item in value]
            return getattr(value, "_make", type(value))(items)
        if not isinstance(value, Tensor) or value.dim() == 0:
            return value
        if value.shape[0] != present.shape[0]:
            raise ValueError(f"mask has {len(present)} rows, but a view has {len(value)}.")
        return value[source].masked_fill(count == 0, 0)

    return fill(view)
