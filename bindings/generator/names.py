"""TensorFlow's argument and attr names, in the bindings' spelling."""

import re


def pascal_case(name: str) -> str:
    return "".join(word[:1].upper() + word[1:] for word in name.split("_"))


def camel_case(name: str) -> str:
    """`keep_dims` gives `keepDims`, `DstT` gives `dstT`, and `N` gives `n`."""
    pascal = pascal_case(name)
    return pascal.lower() if name.isupper() else pascal[:1].lower() + pascal[1:]


def csharp_data_type(dtype: str) -> str:
    return "DataType." + re.sub("^(u|b(?=f))?.", lambda start: start[0].upper(), dtype)
