"""Whether a job can be compared with a baseline: all that can be refused before it exists."""

from pydantic import TypeAdapter, ValidationError

from unbraid_core.errors import InvalidRecord, InvalidSpec
from unbraid_core.monitoring.baseline import InvalidBaseline, Outline
from unbraid_core.monitoring.observation import FIRST_YEAR, LAST_YEAR, Conditions, Time, unit_of
from unbraid_core.types.messages import listing, quote
from unbraid_core.types.record import LARGEST_VALUE, Record
from unbraid_core.types.spec import Spec

_DATED: TypeAdapter[object] = TypeAdapter(tuple[Time | None, Conditions])
OUT_OF_BOUNDS = (
    f"A baseline takes a recorded_at between the years {FIRST_YEAR} and {LAST_YEAR}, and "
    f"conditions within ±{LARGEST_VALUE:g}."
)


def check(record: Record, spec: Spec, baseline: Outline) -> None:
    _check_spec(spec)
    if baseline.channels and not baseline.channels.keys() & set(record.channels):
        raise InvalidBaseline(
            f"The record's channels are {listing(map(quote, record.channels))} and the baseline's "
            f"are {listing(map(quote, baseline.channels))}, with none in common. Name them alike, "
            "with channels, or name another baseline."
        )
    if (unit := unit_of(record.sample_rate)) != baseline.unit:
        raise InvalidBaseline(
            f"The baseline's frequencies are in {baseline.unit} and this record's would be in "
            f"{unit}. Give sample_rate with every record, those of the baseline too."
        )
    try:
        _DATED.validate_python((record.recorded_at, record.conditions))
    except ValidationError:
        raise InvalidRecord(OUT_OF_BOUNDS) from None


def _check_spec(spec: Spec) -> None:
    if spec.from_job is not None:
        raise InvalidSpec(
            "from_job keeps that job's frequencies, so a comparison with a baseline could never "
            "show a change. Leave out from_job or baseline."
        )
    if not spec.finds_modes:
        raise InvalidSpec(
            "This model finds no modes to compare with a baseline. Use half-avae or half-vae, with "
            "the linear decoder, the full posterior, and prior auto or oscillator."
        )
