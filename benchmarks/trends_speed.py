"""The time and memory of trends beside markers. Run: python benchmarks/trends_speed.py [LOCATIONS ...]"""

import sys
import time
import tracemalloc

import spatialmodel as sm


def cost(tool, *arguments, **options):
    """CPU seconds on one thread, and the peak of the memory that the call allocates, in MiB."""
    start = time.process_time()
    tool(*arguments, n_jobs=1, **options)
    seconds = time.process_time() - start
    tracemalloc.start()
    tool(*arguments, n_jobs=1, **options)
    peak = tracemalloc.get_traced_memory()[1] / 2**20
    tracemalloc.stop()
    return seconds, peak


if __name__ == "__main__":
    # The first size only loads the compiled code.
    for index, n in enumerate([1_000, *map(int, sys.argv[1:] or [100_000, 1_000_000])]):
        data = sm.datasets.tissue(n, 500, n_domains=7, mean_count=0.3)
        data.obs["height"] = data.obsm["spatial"][:, 1]
        markers = cost(sm.tl.markers, data, "true_domain", labels="fitted")
        trends = cost(sm.tl.trends, data, "height", fitted=True)
        if index:
            print(
                f"{n:,} locations: markers {markers[0]:.1f} s and {markers[1]:.0f} MiB; "
                f"trends {trends[0]:.1f} s and {trends[1]:.0f} MiB; ratio {trends[0] / markers[0]:.2f}"
            )
