"""rdata's parser, extended to the functions that workspaces and tadaFit objects contain.

The functions are never used, but the objects after them cannot be reached unless they are parsed. rdata has no public
hook for this, so two of its internal functions are wrapped during the call.
"""

from __future__ import annotations

import io
import sys
from typing import Any

_TYPE_CODE_MASK = 0xFF
# Each serialization type that rdata lacks is parsed as a supported type with the same layout.
_SUBSTITUTE_TYPE_CODES = {
    24: 9,  # raw vector, as a string
    239: 240,  # pairlist with attributes in byte code, as a call with attributes
    248: 249,  # package environment, as a namespace
    250: 253,  # base namespace, as the global environment
    252: 253,  # unbound value, as the global environment
}
# The parser recurses twice for each object of a workspace.
_RECURSION_LIMIT = 20_000


def parse_r_tree(data: bytes) -> Any:
    """Return the root node of an .rds or .RData file."""
    from unittest.mock import patch

    from rdata.parser import _parser

    parse_header = _parser.parse_r_object_info
    parse_node = _parser.Parser.parse_R_object
    bytecode_type_codes = {node_type.value for node_type in _parser.BYTECODE_SPECIAL_SET}

    def parse_substituted_header(header: int) -> Any:
        type_code = header & _TYPE_CODE_MASK
        return parse_header(header - type_code + _SUBSTITUTE_TYPE_CODES.get(type_code, type_code))

    def parse_scoped_node(parser: Any, references: Any = None, repeats: Any = None, info_int: int | None = None) -> Any:
        if info_int in bytecode_type_codes:
            return parse_node(parser, references, repeats, info_int)
        # An ordinary object inside byte code starts a new context, but rdata passes on the enclosing one.
        return parse_node(parser, references)

    original_limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(original_limit, _RECURSION_LIMIT))
    try:
        with (
            patch.object(_parser, "parse_r_object_info", parse_substituted_header),
            patch.object(_parser.Parser, "parse_R_object", parse_scoped_node),
        ):
            return _parser.parse_file(io.BytesIO(data)).object
    finally:
        sys.setrecursionlimit(original_limit)
