"""The native module for this processor, and what every layer above it shares."""

import os
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

from sameid.core.errors import SameIdError

ISAS: list[str] = [
    name
    for name in import_module("sameid.core._baseline").supported_isas()
    if find_spec(f"sameid.core._{name}")
]
"""The instruction sets that are both built and supported here, from the narrowest."""

ISA: str = os.environ.get("SAMEID_ISA", "").lower() or ISAS[-1]
"""The instruction set in use."""

if ISA not in ISAS:
    raise SameIdError(
        f"SAMEID_ISA={ISA} is not built or not supported by this processor; "
        f"choose from {', '.join(ISAS)}"
    )

if TYPE_CHECKING:
    from sameid.core import _native as native
else:
    native = import_module(f"sameid.core._{ISA}")

__all__ = ["ISA", "ISAS", "native"]
