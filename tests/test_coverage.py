"""A quick, seeded part of the simulation in benchmarks/coverage."""

from dataclasses import replace

import pytest

from benchmarks.coverage.simulation import topics

QUICK = [design for topic in topics().values() for design in topic.DESIGNS if design.quick]


@pytest.mark.parametrize("design", QUICK, ids=lambda design: design.name)
def test_the_default_is_right_as_often_as_it_should_be(design):
    (rate,) = replace(design, r=None).rates(design.quick)
    assert design.holds(rate, design.quick), f"{rate:.1%}"
