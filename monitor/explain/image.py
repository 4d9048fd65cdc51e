"""LIME for images (Ribeiro, Singh and Guestrin 2016): a sparse linear fit to the model as superpixels are hidden."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from monitor.arrays import Floats, Ints
from monitor.errors import InputError
from monitor.explain.lime import LimeFit, check_sizes
from monitor.explain.removal import chosen_output, removal_fit

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SUPERPIXELS = 50
MAX_SUPERPIXELS = 2000
BATCH = 32


@dataclass(frozen=True, kw_only=True)
class ImageFit(LimeFit):
    """LIME's fit on an image. `values` are by superpixel, under its number in `segments`."""

    segments: Ints = field(repr=False)  # (height, width)
    _image: Floats = field(repr=False)
    _weights: Floats = field(repr=False)  # of each pixel's superpixel

    def plot(self) -> "Figure":
        from monitor.explain.plots.overlay import overlay

        return overlay(self._image, self._weights, self.of, self._title())


def image_lime(
    model: Any,
    image: Any,
    *,
    of_class: object = None,
    segments: Any = None,
    fill: float | None = None,
    features: int = 5,
    samples: int = 1000,
    seed: int = 0,
) -> ImageFit:
    """Weights for at most `features` superpixels. A hidden one gets `fill`, by default its own mean colour.

    `image` is (height, width) or (height, width, 3), and `model` takes a stack of such images.
    """
    check_sizes(features, samples)
    image = np.asarray(image)
    if image.ndim < 2 or image.shape[2:] not in ((), (3,)) or image.dtype.kind not in "uif" or not image.size:
        raise InputError(f"An image is numbers of the shape (height, width) or (height, width, 3), not {image.shape}.")
    if not np.isfinite(image).all():
        raise InputError("The image has missing or infinite pixels; fill them in.")
    segments = _superpixels(image) if segments is None else np.asarray(segments)
    if segments.shape != image.shape[:2]:
        raise InputError(f"`segments` must number each pixel: its shape is {segments.shape}, not {image.shape[:2]}.")
    numbers, places = np.unique(segments, return_inverse=True)
    if len(numbers) > min(MAX_SUPERPIXELS, samples):
        raise InputError(f"{len(numbers):,} superpixels are too many; give at most {min(MAX_SUPERPIXELS, samples):,}.")
    hidden = np.empty_like(image)
    for place in range(len(numbers)):
        hidden[places == place] = image[places == place].mean(axis=0) if fill is None else fill
    kept = np.random.default_rng(seed).random((samples, len(numbers))) < 0.5
    kept[0] = True
    of, outcome = chosen_output(model, image[None], of_class)
    by_pixel = places if image.ndim == 2 else places[..., None]
    outcomes = [outcome(np.where(kept[k : k + BATCH, by_pixel], image, hidden)) for k in range(0, samples, BATCH)]
    fit = removal_fit([str(number) for number in numbers], kept, np.concatenate(outcomes), features)
    return ImageFit(
        method="LIME",
        of=of,
        **fit,
        segments=segments,
        _image=image.astype(float),
        _weights=np.array(list(fit["values"].values()))[places],
        _captions={name: f"superpixel {name}" for name in fit["values"]},
    )


def _superpixels(image: Any) -> Any:
    try:
        from skimage.segmentation import slic
    except ImportError:
        raise InputError("Superpixels need scikit-image; install the extra `images`, or give `segments`.") from None
    # Colours are compared in Lab, which runs to 100; greys run to 1.
    grey = image.ndim == 2
    return slic(image, SUPERPIXELS, compactness=0.1 if grey else 10, sigma=1, channel_axis=None if grey else -1)
