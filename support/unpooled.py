"""A plugin that turns CuPy's memory pool off, for runs under compute-sanitizer.

The pool suballocates from larger blocks, which hides out-of-bounds accesses from the sanitizer.
"""


def pytest_configure() -> None:
    import cupy

    cupy.cuda.set_allocator(None)
