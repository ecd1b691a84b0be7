"""The C API through ctypes, for every test in Python. It needs the standard library only."""
