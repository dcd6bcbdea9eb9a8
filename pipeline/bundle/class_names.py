"""Which names of classes may ship."""

from collections.abc import Mapping

from paritygate.schemas.params import Output, TestVectors


def public_class_names(
    known: Mapping[str, list[str]], kinds: Mapping[str, Output], test_vectors: TestVectors
) -> dict[str, list[str]]:
    """The class names that may ship, by output: those from a `names` setting. Others may be people's names."""
    stated = [known.get(name) for name, one in kinds.items() if one.names]
    return {name: own for name, own in known.items() if own in stated or test_vectors is True}
