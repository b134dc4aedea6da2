"""What can be refused of a campaign before a job exists."""

from collections.abc import Sequence

from unbraid_core.errors import InvalidRecord, InvalidSpec, TooLarge
from unbraid_core.limits import MOST_CHANNELS, check_values
from unbraid_core.types.campaign import MOST_SETUPS, ReferenceMode
from unbraid_core.types.record import Record, varies
from unbraid_core.types.request import RunOptions
from unbraid_core.types.spec import Spec


def check(records: Sequence[Record], options: RunOptions) -> None:
    channels = all_channels(records)
    if options.setups:
        _check_setups(records, options.model)
    if options.geometry is not None:
        options.geometry.check(channels)
    if options.reference_modes is not None:
        if options.every is not None:
            raise InvalidSpec(
                "reference_modes pairs one set of modes, and every gives many. Leave one out, or "
                "compare the windows with a baseline."
            )
        if records[0].sample_rate is None:
            raise InvalidSpec("reference_modes are in Hz, so the record needs a sample_rate.")
        _check_reference_modes(options.reference_modes, channels)


def all_channels(records: Sequence[Record]) -> list[str]:
    """In the order in which they first appear."""
    return list(dict.fromkeys(name for record in records for name in record.channels))


def setup_names(setups: Sequence[Record]) -> list[str]:
    """The files' names, or numbers where those do not tell the set-ups apart."""
    names = [" ".join(filter(None, (each.origin.name, each.origin.dataset))) for each in setups]
    distinct = all(names) and len(set(names)) == len(names)
    return names if distinct else [f"set-up {number}" for number in range(1, len(names) + 1)]


def _check_setups(setups: Sequence[Record], spec: Spec) -> None:
    if not spec.finds_modes:
        raise InvalidSpec(
            "setups merges modes, which this model does not look for. Leave out model, or give it "
            "only band, frequencies, sources or seed."
        )
    if len(setups) < 2:
        raise InvalidRecord("setups needs two set-ups or more. Send a file for each.")
    if len(setups) > MOST_SETUPS:
        raise TooLarge(f"There are {len(setups)} set-ups and the limit is {MOST_SETUPS}.")
    if (count := len(all_channels(setups))) > MOST_CHANNELS:
        raise TooLarge(f"The set-ups have {count} channels and the limit is {MOST_CHANNELS}.")
    check_values(sum(setup.signals.size for setup in setups))
    names = setup_names(setups)
    for name, setup in zip(names, setups, strict=True):
        if setup.sample_rate is None and any(other.sample_rate for other in setups):
            raise InvalidRecord(f"{name!r} has no sample rate, and others have. Give sample_rate.")
        if all(channel == f"channel {place}" for place, channel in enumerate(setup.channels)):
            raise InvalidRecord(
                f"The channels of {name!r} have no names, so its references cannot be told from "
                "its roving sensors. Give each file a header, or name all files' channels, one "
                "file after another, in channels."
            )
    _check_linked(setups, names)


def _check_linked(setups: Sequence[Record], names: list[str]) -> None:
    """Each set-up must reach the first through shared channels, if need be by way of others."""
    apart = {
        name: {c for c, row in zip(setup.channels, setup.signals, strict=True) if varies(row)}
        for name, setup in zip(names, setups, strict=True)
    }
    reached = apart.pop(names[0])
    while joining := [name for name, own in apart.items() if own & reached]:
        reached = reached.union(*map(apart.pop, joining))
    for name, own in apart.items():
        raise InvalidRecord(
            f"{name!r} has no working channel in common with {names[0]!r}, directly or through "
            "another set-up, so their shapes cannot be scaled to each other. Give a reference "
            f"sensor the same name in each file. It has {str(sorted(own))[:300]}."
        )


def _check_reference_modes(modes: Sequence[ReferenceMode], channels: list[str]) -> None:
    for place, mode in enumerate(modes):
        if unknown := [name for name in mode.shape if name not in channels]:
            raise InvalidSpec(
                f"reference_modes.{place} names the channel {unknown[0]!r}, which the record does "
                f"not have. Its channels are {str(channels)[:400]}."
            )
