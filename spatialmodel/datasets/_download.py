"""Download a published file once, and check it against its hash at every use."""

from pathlib import Path

REGISTRY = Path(__file__).with_name("registry.txt")
CACHE_VARIABLE = "SPATIALMODEL_DATA"


def fetch(name: str) -> Path:
    """Return the path of a file of the registry, downloading it if the cache has no sound copy."""
    import pooch

    cache = pooch.create(pooch.os_cache("spatialmodel"), base_url="", env=CACHE_VARIABLE)
    cache.load_registry(REGISTRY)
    try:
        return Path(cache.fetch(name, progressbar=True))
    except (OSError, ValueError) as error:
        raise OSError(
            f"{name} could not be fetched from {cache.get_url(name)}: {error}\n"
            f"Put a copy in {cache.abspath}, or name another folder in the variable {CACHE_VARIABLE}."
        ) from error
