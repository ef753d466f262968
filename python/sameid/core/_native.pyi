# The functions of every native module. The headers in csrc/ document them.
from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]

PANEL_BYTES: int

def supported_isas() -> list[str]: ...
def pack(matrix: Array, panels: Array, /) -> None: ...
def multiply(left: Array, panels: Array, out: Array, threads: int, /) -> None: ...
