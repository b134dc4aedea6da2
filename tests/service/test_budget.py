"""What plainly cannot fit is refused at submission."""

import pytest

from tests.service.records import ENDLESS, mixed
from unbraid_core import Spec, make_record
from unbraid_core.errors import TooLarge
from unbraid_store import budget
from unbraid_store.settings import Settings

LARGEST = {"method": "tcl", "depth": 64, "restarts": 64}


def check(channels, model, **settings):
    record = make_record(mixed(samples=500, channels=channels), time_axis=0)
    budget.check(record, Spec(**model), Settings(**settings))


def test_days_of_training_are_refused_by_name():
    with pytest.raises(TooLarge, match=r"model\.steps 1,000,000.*UNBRAID_DEADLINE_SECONDS"):
        check(2, LARGEST | {"steps": 1_000_000})


@pytest.mark.parametrize("channels", [64, 256])
def test_a_network_too_large_for_memory_is_refused_by_name(channels):
    with pytest.raises(TooLarge, match=r"model\.depth 64 and model\.restarts 64.*WORKER_MEMORY"):
        check(channels, LARGEST)


def test_the_operator_sets_the_limits_and_ordinary_requests_pass():
    check(256, LARGEST, worker_memory="64GB")
    check(256, LARGEST | {"sources": 3})
    check(256, {"method": "tcl"}, worker_memory="1MB", deadline_seconds=1)
    check(2, ENDLESS)
    with pytest.raises(TooLarge):
        check(2, ENDLESS, deadline_seconds=1)
