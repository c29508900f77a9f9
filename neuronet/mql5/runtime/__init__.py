"""MQL5's rules, which transpiled programs call by name.

The values and helpers of the language are exported here. Each built-in function lives in the module that its header
in `neuronet/mql5/headers` names.
"""

from neuronet.mql5.runtime.array import Array
from neuronet.mql5.runtime.binary_files import read_block, write_block
from neuronet.mql5.runtime.conversions import StringToColor, StringToDouble, StringToInteger
from neuronet.mql5.runtime.errors import Stop, unsupported
from neuronet.mql5.runtime.folders import BadFileName
from neuronet.mql5.runtime.host import Host, current, fail, global_object
from neuronet.mql5.runtime.inputs import input_value, read_set_file
from neuronet.mql5.runtime.market import Market
from neuronet.mql5.runtime.matrices import matrix, matrixf
from neuronet.mql5.runtime.numbers import (
    div,
    f32,
    i8,
    i16,
    i32,
    i64,
    mod,
    trunc32,
    trunc64,
    truncu64,
    u8,
    u16,
    u32,
    u64,
)
from neuronet.mql5.runtime.objects import (
    Object,
    Scope,
    Struct,
    acting_as,
    assign,
    cast,
    construct,
    copy_fields,
    delete,
    destroy,
    dynamic_cast,
    filled,
    new,
)
from neuronet.mql5.runtime.open_files import FileGuard
from neuronet.mql5.runtime.printing import NULL_STRING, char_at, color_text, enum_text, float_text, text, time_text
from neuronet.mql5.runtime.program import main
from neuronet.mql5.runtime.references import ElementRef, FieldRef, Ref, exchange, store
from neuronet.mql5.runtime.times import StringToTime
from neuronet.mql5.runtime.vectors import vector, vectorf

__all__ = [
    "NULL_STRING",
    "Array",
    "BadFileName",
    "ElementRef",
    "FieldRef",
    "FileGuard",
    "Host",
    "Market",
    "Object",
    "Ref",
    "Scope",
    "Stop",
    "StringToColor",
    "StringToDouble",
    "StringToInteger",
    "StringToTime",
    "Struct",
    "acting_as",
    "assign",
    "cast",
    "char_at",
    "color_text",
    "construct",
    "copy_fields",
    "current",
    "delete",
    "destroy",
    "div",
    "dynamic_cast",
    "enum_text",
    "exchange",
    "f32",
    "fail",
    "filled",
    "float_text",
    "global_object",
    "i8",
    "i16",
    "i32",
    "i64",
    "input_value",
    "main",
    "matrix",
    "matrixf",
    "mod",
    "new",
    "read_block",
    "read_set_file",
    "store",
    "text",
    "time_text",
    "trunc32",
    "trunc64",
    "truncu64",
    "u8",
    "u16",
    "u32",
    "u64",
    "unsupported",
    "vector",
    "vectorf",
    "write_block",
]
