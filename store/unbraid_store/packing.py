"""The core's values as parcels, and back."""

import hashlib
from datetime import datetime

import numpy as np
import orjson

from unbraid_core.types.record import Record
from unbraid_core.types.result import FittedModel, Notice, Result, Sketch
from unbraid_core.types.spec import Spec
from unbraid_store.parcels import Parcel

MODEL = "model."
BLOCK = 1 << 16


def pack_model(model: FittedModel) -> Parcel:
    spec = model.spec.model_dump(mode="json", exclude_unset=True)
    facts = {"spec": spec, "channels": model.channels, "sample_rate": model.sample_rate}
    return Parcel(facts, model.arrays)


def unpack_model(parcel: Parcel) -> FittedModel:
    facts = parcel.facts
    spec = Spec.model_validate(facts["spec"])
    return FittedModel(spec, tuple(facts["channels"]), facts["sample_rate"], dict(parcel.arrays))


def pack_input(record: Record, model: FittedModel | None = None) -> Parcel:
    """A record, with its own copy of the model to apply: that model's job may be deleted."""
    facts: dict[str, object] = {
        "channels": record.channels,
        "sample_rate": record.sample_rate,
        "recorded_at": record.recorded_at and record.recorded_at.isoformat(),
        "conditions": {name: float(value) for name, value in record.conditions.items()},
        "warnings": [notice.model_dump() for notice in record.warnings],
    }
    arrays = {"signals": record.signals}
    if record.labels is not None:
        arrays["labels"] = record.labels
    if model is not None:
        facts["model"] = pack_model(model).facts
        arrays |= {MODEL + name: array for name, array in model.arrays.items()}
    return Parcel(facts, arrays)


def unpack_input(parcel: Parcel) -> tuple[Record, FittedModel | None]:
    facts, arrays = parcel.facts, parcel.arrays
    record = Record(
        arrays["signals"],
        tuple(facts["channels"]),
        facts["sample_rate"],
        arrays.get("labels"),
        facts["recorded_at"] and datetime.fromisoformat(facts["recorded_at"]),
        facts["conditions"],
        tuple(map(Notice.model_validate, facts["warnings"])),
    )
    if "model" not in facts:
        return record, None
    fitted = {name[len(MODEL) :]: rows for name, rows in arrays.items() if name.startswith(MODEL)}
    return record, unpack_model(Parcel(facts["model"], fitted))


def pack_result(result: Result) -> dict[str, Parcel]:
    """The parts of a result that are kept beside its summary, by name."""
    parts = {"model": pack_model(result.model), "sketch": _pack_sketch(result.sketch)}
    if result.means is not None:
        parts["arrays"] = _present(means=result.means, variances=result.variances)
    return parts


def _pack_sketch(sketch: Sketch) -> Parcel:
    """Traces are most of what a job keeps for a month, and three digits are enough to draw."""
    most = np.finfo(np.float16).max
    traces = None if sketch.traces is None else sketch.traces.clip(-most, most).astype(np.float16)
    return _present(**vars(sketch) | {"traces": traces})


def unpack_sketch(parcel: Parcel) -> Sketch:
    return Sketch(**{name: array.astype(np.float32) for name, array in parcel.arrays.items()})


def _present(**arrays: np.ndarray | None) -> Parcel:
    return Parcel({}, {name: array for name, array in arrays.items() if array is not None})


def digest(record: Record, request: dict[str, object]) -> str:
    """The same for the same content, however it was laid out, typed or spelt."""
    parcel = pack_input(record)
    facts = parcel.facts | {
        "warnings": None,
        "recorded_at": record.recorded_at and record.recorded_at.timestamp(),
        "shapes": [array.shape for array in parcel.arrays.values()],
    }
    hashed = hashlib.sha256(orjson.dumps([facts, request], option=orjson.OPT_SORT_KEYS))
    for array in parcel.arrays.values():
        step = max(1, BLOCK * record.samples // array.size)
        for start in range(0, record.samples, step):
            block = np.array(array[..., start : start + step].T, np.float64, order="C")
            block[np.isnan(block)] = np.nan  # NaN has many bit patterns
            hashed.update(block.data)
    return hashed.hexdigest()
