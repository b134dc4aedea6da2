"""The core's values as bundles, and back."""

import hashlib
from collections.abc import Sequence
from datetime import datetime

import numpy as np
import orjson

from unbraid_core.types.record import Origin, Record
from unbraid_core.types.result import FittedModel, Notice, Result, Sketch
from unbraid_core.types.spec import Spec
from unbraid_store.bundles import ArrayBundle

BLOCK = 1 << 16


def pack_model(model: FittedModel) -> ArrayBundle:
    spec = model.spec.model_dump(mode="json", exclude_unset=True)
    facts = {"spec": spec, "channels": model.channels, "sample_rate": model.sample_rate}
    return ArrayBundle(facts, model.arrays)


def unpack_model(bundle: ArrayBundle) -> FittedModel:
    facts = bundle.facts
    spec = Spec.model_validate(facts["spec"])
    return FittedModel(spec, tuple(facts["channels"]), facts["sample_rate"], dict(bundle.arrays))


def pack_input(records: Sequence[Record], model: FittedModel | None = None) -> ArrayBundle:
    """The first record, and in it the other set-ups and a copy of the model to apply.

    It is a copy because that model's job may be deleted.
    """
    first, *others = map(_pack_record, records)
    nested = {f"setup{place}": bundle for place, bundle in enumerate(others)}
    if model is not None:
        nested["model"] = pack_model(model)
    facts, arrays = dict(first.facts), dict(first.arrays)
    for name, bundle in nested.items():
        facts[name] = bundle.facts
        arrays |= {f"{name}.{label}": array for label, array in bundle.arrays.items()}
    return ArrayBundle(facts, arrays)


def unpack_input(bundle: ArrayBundle) -> tuple[list[Record], FittedModel | None]:
    def nested(name: str) -> ArrayBundle:
        own = {k: v for k, v in bundle.arrays.items() if k.startswith(f"{name}.")}
        return ArrayBundle(bundle.facts[name], {k.partition(".")[2]: v for k, v in own.items()})

    setups = [nested(name) for name in bundle.facts if name.startswith("setup")]
    model = unpack_model(nested("model")) if "model" in bundle.facts else None
    return [_unpack_record(each) for each in (bundle, *setups)], model


def _pack_record(record: Record) -> ArrayBundle:
    facts = {
        "channels": record.channels,
        "sample_rate": record.sample_rate,
        "recorded_at": record.recorded_at and record.recorded_at.isoformat(),
        "conditions": {name: float(value) for name, value in record.conditions.items()},
        "warnings": [notice.model_dump() for notice in record.warnings],
        "origin": record.origin.model_dump(exclude_defaults=True),
    }
    return ArrayBundle(facts, _present(signals=record.signals, labels=record.labels).arrays)


def _unpack_record(bundle: ArrayBundle) -> Record:
    facts = bundle.facts
    return Record(
        bundle.arrays["signals"],
        tuple(facts["channels"]),
        facts["sample_rate"],
        bundle.arrays.get("labels"),
        facts["recorded_at"] and datetime.fromisoformat(facts["recorded_at"]),
        facts["conditions"],
        tuple(map(Notice.model_validate, facts["warnings"])),
        Origin.model_validate(facts.get("origin", {})),
    )


def pack_result(result: Result) -> dict[str, ArrayBundle]:
    """The parts of a result that are kept beside its summary, by name."""
    parts = {"sketch": _pack_sketch(result.sketch)}
    if result.model is not None:
        parts["model"] = pack_model(result.model)
    if result.means is not None:
        parts["arrays"] = _present(means=result.means, variances=result.variances)
    return parts


def _pack_sketch(sketch: Sketch) -> ArrayBundle:
    """Traces are most of what a job keeps for a month, and three digits are enough to draw."""
    most = np.finfo(np.float16).max
    traces = None if sketch.traces is None else sketch.traces.clip(-most, most).astype(np.float16)
    return _present(**vars(sketch) | {"traces": traces})


def unpack_sketch(bundle: ArrayBundle) -> Sketch:
    return Sketch(**{name: array.astype(np.float32) for name, array in bundle.arrays.items()})


def _present(**arrays: np.ndarray | None) -> ArrayBundle:
    return ArrayBundle({}, {name: array for name, array in arrays.items() if array is not None})


def digest(record: Record, request: dict[str, object]) -> str:
    """The same for the same content, however it was laid out, typed or spelt."""
    bundle = _pack_record(record)
    facts = bundle.facts | {
        "warnings": None,
        "recorded_at": record.recorded_at and record.recorded_at.timestamp(),
        "shapes": [array.shape for array in bundle.arrays.values()],
    }
    del facts["origin"]  # the same samples from a file of another name are the same request
    hashed = hashlib.sha256(orjson.dumps([facts, request], option=orjson.OPT_SORT_KEYS))
    for array in bundle.arrays.values():
        step = max(1, BLOCK * record.samples // array.size)
        for start in range(0, record.samples, step):
            block = np.array(array[..., start : start + step].T, np.float64, order="C")
            block[np.isnan(block)] = np.nan  # NaN has many bit patterns
            hashed.update(block.data)
    return hashed.hexdigest()
