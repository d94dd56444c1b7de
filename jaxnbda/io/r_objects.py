"""The objects in an R file. Each is converted on request, so one that Python cannot represent affects no other."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from jaxnbda.errors import InputError
from jaxnbda.io.r_parser import parse_r_tree

_VECTOR_TYPES = ("LGL", "INT", "REAL", "STR")


class RObject:
    """A node of the tree that rdata parses."""

    def __init__(self, node: Any) -> None:
        while node.info.type.name == "REF":
            node = node.referenced_object
        self._node = node
        self.type: str = node.info.type.name
        # The slots of an S4 object are its attributes.
        self.attributes = dict(_iterate_pairlist(node.attributes))

    @property
    def is_vector(self) -> bool:
        """Whether it holds numbers, truth values or text. Matrices and arrays are vectors with dimensions."""
        return self.type in _VECTOR_TYPES

    @property
    def classes(self) -> list[str]:
        return self.get_attribute("class")

    def get_attribute(self, name: str) -> list[Any]:
        """Return the values of a vector attribute, or an empty list if there is none."""
        attribute = self.attributes.get(name)
        return attribute.to_array().tolist() if attribute and attribute.is_vector else []

    def get_elements(self) -> list[tuple[str, RObject]]:
        """Return the name and value of each element of a list or workspace. An unnamed element has its R index."""
        if self.type == "LIST":
            return list(_iterate_pairlist(self._node))
        if self.type != "VEC":
            return []
        names = self.get_attribute("names") or [""] * len(self._node.value)
        pairs = zip(names, self._node.value, strict=True)
        return [(name or str(index), RObject(node)) for index, (name, node) in enumerate(pairs, start=1)]

    def to_array(self) -> np.ndarray:
        """Convert a vector, ignoring its class and labels. Missing integers and truth values are masked."""
        values = _convert_node(replace(self._node, attributes=None))
        return values.reshape(self.get_attribute("dim") or len(values), order="F")


def _convert_node(node: Any) -> Any:
    import rdata

    return rdata.conversion.convert(node, default_encoding="utf-8")


def _iterate_pairlist(node: Any) -> Iterator[tuple[str, RObject]]:
    while node is not None and node.info.type.name == "LIST":
        value, remainder = node.value
        yield "" if node.tag is None else _convert_node(node.tag), RObject(value)
        node = remainder


@contextmanager
def translate_r_errors(source_name: str) -> Iterator[None]:
    """Raise InputError for any failure in the block. rdata has no exception class and fails in many ways."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        raise InputError(
            f"{source_name} cannot be read as an R file ({type(error).__name__}). If R can load it, "
            "save a table with write.csv(), or an nbdaData object by itself with saveRDS()."
        ) from error


def parse_r_file(data: bytes) -> RObject:
    """Return the object of an .rds file, or the list of objects in an .RData file."""
    return RObject(parse_r_tree(data))


def iterate_objects(r_object: RObject, name: str = "") -> Iterator[tuple[str, RObject]]:
    """Yield every object that is not a plain list. The name of one inside a list is list/element."""
    if r_object.type not in ("LIST", "VEC") or "data.frame" in r_object.classes:
        yield name, r_object
        return
    for key, element in r_object.get_elements():
        yield from iterate_objects(element, f"{name}/{key}" if name else key)
