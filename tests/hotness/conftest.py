import shutil

import pytest

from tests.hotness.builders import SAMPLES
from trimtab.hotness.collector.sidecar import Collector


@pytest.fixture
def sample(tmp_path):
    """A copy of a sample dump to spoil, under a folder name as users have them."""
    return lambda name: shutil.copytree(SAMPLES / name, tmp_path / "热度 数据" / name)


@pytest.fixture
def collector():
    started = []

    def start(*arguments, **options):
        started.append(Collector(*arguments, **options))
        return started[-1]

    yield start
    for each in started:
        each.close()
