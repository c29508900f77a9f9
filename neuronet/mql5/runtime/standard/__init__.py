"""Stand-ins for the classes of MetaTrader's standard library. Their members keep its names and its file layouts."""

from neuronet.mql5.runtime.standard.base import CArray, CObject
from neuronet.mql5.runtime.standard.object_array import CArrayObj
from neuronet.mql5.runtime.standard.value_arrays import (
    CArrayChar,
    CArrayDouble,
    CArrayFloat,
    CArrayInt,
    CArrayLong,
    CArrayShort,
    CArrayString,
)

__all__ = [
    "CArray",
    "CArrayChar",
    "CArrayDouble",
    "CArrayFloat",
    "CArrayInt",
    "CArrayLong",
    "CArrayObj",
    "CArrayShort",
    "CArrayString",
    "CObject",
]
