from tests.support.lab import PROJECT

TESTS = PROJECT / "tests"


def test_tests_mirror_the_source():
    """Each is named for a module, or for its package. What spans packages is in scenarios/."""
    mirrored = [*TESTS.glob("fleet/**/test_*.py"), *TESTS.glob("workers/**/test_*.py")]
    strays = []
    for test in mirrored:
        package, name = PROJECT / test.parent.relative_to(TESTS), test.stem.removeprefix("test_")
        if not (package / ("__init__.py" if name == package.name else f"{name}.py")).exists():
            strays.append(test)
    assert mirrored
    assert not strays
