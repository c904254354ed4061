"""accelerate without reading a package's metadata from disk in each call of a loss."""

from functools import cache


@cache
def install() -> None:
    from accelerate.utils import imports

    imports._is_package_available = cache(imports._is_package_available)
