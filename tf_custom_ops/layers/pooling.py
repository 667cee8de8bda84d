"""The ROI layers. Each is called as `layer(features, rois)`, and has no weights."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from .. import ops
from ..ops.common import as_float, check_format, pair
from .base import OpLayer, serializable
from .batches import refuse_cut_boxes
from .rounding import refuse_widened
from .tracing import traced_output


def _as_plain(name: str, value: Any) -> Any:
    """Converts a setting to Python's own numbers, which a `.keras` file can store."""
    if name == "spatial_scales":
        return tuple(as_float(scale, name) for scale in value)
    if name in ("spatial_scale", "canonical_scale"):
        return as_float(value, name)
    return value if name == "aligned" else operator.index(value)


class _RoiLayer(OpLayer):
    _op: Any

    def __init__(
        self, output_size: int | Sequence[int], settings: dict[str, Any], **kwargs: Any
    ) -> None:
        # Keras would round the boxes to 16 bits too, which moves a corner at 1,000 by up to 2.
        super().__init__(**{**kwargs, "autocast": False})
        self.output_size = pair(output_size, "output_size")
        self._setting_names = ("output_size", *settings)
        for name, value in settings.items():
            setattr(self, name, _as_plain(name, value))

    def build(self, features_shape: Any = None, rois_shape: Any = None) -> None:
        """The layer has no weights. Without this method, loading would trace `call`."""

    def call(self, features: Any, rois: Any) -> Any:
        refuse_cut_boxes(type(self).__name__, rois)
        refuse_widened(rois, "rois")
        features = keras.tree.map_structure(lambda x: tf.cast(x, self.compute_dtype), features)
        return self._op(features, rois, **self._settings())

    def compute_output_spec(self, features: Any, rois: Any) -> Any:
        return traced_output(self.call, features, rois)

    def compute_output_shape(self, features_shape: Any, rois_shape: Any) -> tuple[int | None, ...]:
        shapes = (features_shape, rois_shape)
        inputs = [keras.tree.map_shape_structure(keras.KerasTensor, shape) for shape in shapes]
        return tuple(self.compute_output_spec(*inputs).shape)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), **self._settings()}

    def _settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._setting_names}


class _CornersLayer(_RoiLayer):
    """A layer whose boxes are upright, and given by their corners."""

    def __init__(
        self,
        output_size: int | Sequence[int],
        settings: dict[str, Any],
        *,
        box_format: str = "xyxy",
        image_size: int | Sequence[int] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(output_size, settings, **kwargs)
        check_format(box_format, image_size)
        self.box_format = box_format
        self.image_size = None if image_size is None else pair(image_size, "image_size")
        self._setting_names += ("box_format", "image_size")


@serializable
class RoiPool(_CornersLayer):
    """`tfops.ops.roi_pool`, with its arguments."""

    _op = staticmethod(ops.roi_pool)

    def __init__(
        self, output_size: int | Sequence[int], spatial_scale: float = 1.0, **kwargs: Any
    ) -> None:
        super().__init__(output_size, {"spatial_scale": spatial_scale}, **kwargs)


@serializable
class PsRoiPool(_CornersLayer):
    """`tfops.ops.ps_roi_pool`, with its arguments."""

    _op = staticmethod(ops.ps_roi_pool)

    def __init__(
        self, output_size: int | Sequence[int], spatial_scale: float = 1.0, **kwargs: Any
    ) -> None:
        super().__init__(output_size, {"spatial_scale": spatial_scale}, **kwargs)


class _AlignLayer(_RoiLayer):
    def __init__(
        self,
        output_size: int | Sequence[int],
        spatial_scale: float = 1.0,
        sampling_ratio: int = -1,
        aligned: bool = True,
        **kwargs: Any,
    ) -> None:
        settings = {
            "spatial_scale": spatial_scale,
            "sampling_ratio": sampling_ratio,
            "aligned": aligned,
        }
        super().__init__(output_size, settings, **kwargs)


@serializable
class RoiAlign(_AlignLayer, _CornersLayer):
    """`tfops.ops.roi_align`, with its arguments."""

    _op = staticmethod(ops.roi_align)


@serializable
class RoiAlignRotated(_AlignLayer):
    """`tfops.ops.roi_align_rotated`, with its arguments."""

    _op = staticmethod(ops.roi_align_rotated)


@serializable
class PsRoiAlign(_CornersLayer):
    """`tfops.ops.ps_roi_align`, with its arguments."""

    _op = staticmethod(ops.ps_roi_align)

    def __init__(
        self,
        output_size: int | Sequence[int],
        spatial_scale: float = 1.0,
        sampling_ratio: int = -1,
        **kwargs: Any,
    ) -> None:
        settings = {"spatial_scale": spatial_scale, "sampling_ratio": sampling_ratio}
        super().__init__(output_size, settings, **kwargs)


@serializable
class MultilevelRoiAlign(_CornersLayer):
    """`tfops.ops.multilevel_roi_align`, with its arguments. `features` is a list."""

    _op = staticmethod(ops.multilevel_roi_align)

    def __init__(
        self,
        output_size: int | Sequence[int],
        spatial_scales: Sequence[float],
        sampling_ratio: int = -1,
        aligned: bool = True,
        *,
        canonical_scale: float = 224,
        canonical_level: int = 4,
        **kwargs: Any,
    ) -> None:
        settings = {
            "spatial_scales": spatial_scales,
            "sampling_ratio": sampling_ratio,
            "aligned": aligned,
            "canonical_scale": canonical_scale,
            "canonical_level": canonical_level,
        }
        super().__init__(output_size, settings, **kwargs)
