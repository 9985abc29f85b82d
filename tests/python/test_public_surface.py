from pathlib import Path

from public_surface import public_surface

PINNED = Path(__file__).with_name("public_surface.txt").read_text().splitlines()


def test_nothing_public_has_gone():
    assert sorted(set(PINNED) - set(public_surface())) == []


def test_nothing_has_become_public_by_accident():
    added = sorted(set(public_surface()) - set(PINNED))
    assert added == [], "if these are meant to stay for good, run `make surface`"
