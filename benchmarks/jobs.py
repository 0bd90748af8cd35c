"""One timed job on one .h5ad file, in a process of its own. `compare.py` starts it and reads its last line.

Peers' jobs run in the peers' environment, so each job imports what it needs itself.
"""

import json
import resource
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, redirect_stdout

import anndata
import joblib
import numpy as np
import pandas as pd
from common import ari
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

RESULT = {}


@contextmanager
def timed(name="seconds"):
    start = time.perf_counter(), time.process_time()
    yield
    RESULT[name] = RESULT.get(name, 0) + time.process_time() - start[1]
    RESULT[f"wall_{name}"] = RESULT.get(f"wall_{name}", 0) + time.perf_counter() - start[0]


def module_score(data, maps):
    """Simulated: the mean best |r| with the planted maps. Real: the mean best AUROC of the regions."""
    maps = np.nan_to_num(np.asarray(maps))
    if "true_modules" in data.obsm:
        planted = data.obsm["true_modules"].T
        return np.mean(
            [max((abs(np.corrcoef(true, m)[0, 1]) for m in maps.T), default=0) for true in planted]
        )
    labelled = data.obs["label"].notna().to_numpy()
    regions = pd.get_dummies(data.obs["label"][labelled]).to_numpy().T
    return np.mean([0.5 + max(abs(roc_auc_score(r, m[labelled]) - 0.5) for m in maps.T) for r in regions])


def log_normalised(data, n_genes=2000):
    import scanpy as sc

    sc.pp.filter_genes(data, min_cells=3)
    sc.pp.normalize_total(data)
    logged = sc.pp.log1p(data, copy=True)
    sc.pp.highly_variable_genes(logged, n_top_genes=min(n_genes, data.n_vars))
    return logged, logged.var["highly_variable"].to_numpy()


def our_job(step, data, options):
    import spatialmodel as sm

    common = {"n_jobs": options.get("n_jobs", 1), "rng": options.get("seed", 0)}
    if step == "domains":
        with timed():
            sm.tl.domains(data, data.obs["label"].nunique(), **common)
        return ari(data.obs["label"], data.obs["domain"])
    if step == "modules":
        with timed():
            sm.tl.modules(data, 10, **common)
        return module_score(data, data.obsm["modules"])
    with timed():
        sm.tl.markers(data, "domain" if "domain" in data.obs else "label", **common)
    if "true_domain" not in data.var:
        return None
    table = sm.get.markers(data)
    raised = table.loc[(table["padj"] < 0.05) & (table["log2_fold_change"] > 0), "gene"]
    return data.var_names[data.var["true_domain"].notna()].isin(raised).mean()


def warm_up(steps):
    """Load the imports and the compiled code before the clock starts."""
    import spatialmodel as sm

    small = sm.datasets.tissue(900, 60, layout="irregular")
    small.obs["label"] = small.obs["true_domain"]
    for step in steps:
        our_job(step, small, {})
    RESULT.clear()


def ours(steps):
    def job(data, options):
        warm_up(steps)
        scores = [our_job(step, data, options) for step in steps]
        return scores[0] if len(steps) == 1 else scores

    return job


def threads(data, options):
    """One thread and two in turns, so that a busy spell of the machine slows both."""
    step = options["step"]
    warm_up([step])
    rounds, results = [], set()
    for _ in range(options["rounds"]):
        seconds = []
        for n_jobs in (1, 2):
            score = our_job(step, data, {"n_jobs": n_jobs})
            seconds.append(RESULT.pop("wall_seconds"))
            results.add(joblib.hash([data.obs, dict(data.obsm), dict(data.varm)]))
        rounds.append([*seconds, seconds[0] / seconds[1], ideal_speed_up()])
    RESULT.update(zip(["one", "seconds", "speed_up", "ideal"], np.median(rounds, axis=0), strict=True))
    RESULT["same"] = len(results) == 1
    return score


def ideal_speed_up():
    """What two threads gain on this machine when they share nothing: each multiplies matrices in cache."""
    matrix, seconds = np.ones((200, 200)), []
    for n_threads in (1, 2):
        with threadpool_limits(1), ThreadPoolExecutor(n_threads) as pool:
            start = time.perf_counter()
            list(pool.map(lambda _: sum((matrix @ matrix)[0, 0] for _ in range(1_000)), range(2)))
            seconds.append(time.perf_counter() - start)
    return seconds[0] / seconds[1]


def pca(data, options):
    from sklearn.decomposition import PCA

    with timed():
        PCA(30, svd_solver="arpack", random_state=0).fit_transform(data.X)


def banksy(data, options):
    """BANKSY's advice for domains: λ = 0.8 and 15 neighbours; on spot arrays, λ = 0.2 and 18."""
    from banksy.embed_banksy import generate_banksy_matrix
    from banksy.initialize_banksy import initialize_banksy
    from banksy.main import LeidenPartition
    from banksy_utils.umap_pca import pca_umap

    mixing, neighbours = (0.2, 18) if options.get("spots") else (0.8, 15)
    n_domains, seed = data.obs["label"].nunique(), options.get("seed", 0)
    log_normalised(data[:200].copy())  # As for our jobs, imports and compilation are not timed.
    np.random.seed(seed)  # noqa: NPY002  (its PCA draws from the global state)
    with timed():
        _, variable = log_normalised(data)
        data = data[:, variable].copy()
        data.X = data.X.toarray()
        no_plots = {"plt_edge_hist": False, "plt_nbr_weights": False, "plt_theta": False}
        state = initialize_banksy(data, ("x", "y", "spatial"), neighbours, **no_plots)
        state, matrix = generate_banksy_matrix(data, state, [mixing], max_m=1, verbose=False)
        pca_umap(state, [20], plt_remaining_var=False)
        leiden = LeidenPartition(matrix.obsm["reduced_pc_20"], num_nn=50, verbose=False)
    # Only the first clustering is timed: the search for the resolution that gives K is not charged.
    low, high, resolution, tried = 0.0, None, 0.5, []
    for attempt in range(options.get("searches", 10)):
        with timed("search_seconds" if attempt else "seconds"):
            labels = leiden.partition(resolution, n_iterations=options.get("rounds", -1), seed=seed)[0].dense
        excess = len(set(labels)) - n_domains
        tried.append((abs(excess), attempt, labels))
        if excess == 0:
            break
        low, high = (low, resolution) if excess > 0 else (resolution, high)
        resolution = 2 * low if high is None else (low + high) / 2
    return ari(data.obs["label"], min(tried)[2])


def mofa(data, options):
    """MEFISTO where `spatial` is set. Its Gaussian processes are cubic, so large sections get plain MOFA."""
    from mofapy2.run.entry_point import entry_point

    log_normalised(data[:200].copy())
    with timed():
        logged, variable = log_normalised(data)
        model = entry_point()
        model.set_data_matrix([[logged.X[:, variable].toarray().astype(float)]])
        model.set_model_options(factors=10)
        model.set_train_options(seed=options.get("seed", 0) + 1, quiet=True)
        if options.get("spatial"):
            model.set_covariates([np.asarray(data.obsm["spatial"], float)])
            model.set_smooth_options()
        model.build()
        model.run()
    return module_score(data, model.model.nodes["Z"].getExpectation())


def statsmodels(data, options):
    """Five genes against one group, scaled to all genes and groups."""
    from statsmodels.discrete.discrete_model import NegativeBinomial

    data = data[data.obs["label"].notna() & (np.ravel(data.X.sum(axis=1)) > 0)]
    design = np.column_stack([np.ones(data.n_obs), data.obs["label"] == data.obs["label"].iloc[0]])
    depth = np.ravel(data.X.sum(axis=1)).astype(float)
    sample = data.X[:, np.linspace(0, data.n_vars - 1, 5, dtype=int)].toarray()
    with timed():
        for counts in sample.T:
            NegativeBinomial(counts, design, offset=np.log(depth / depth.mean())).fit(disp=0)
    RESULT["seconds"] *= data.n_vars * data.obs["label"].nunique() / 5


def read(path, backed):
    if not backed:
        return anndata.read_h5ad(path)
    import spatialmodel as sm

    return sm.read(path, backed=True)["table"]


JOBS = {step: ours([step]) for step in ("domains", "markers", "modules")}
JOBS |= {"all": ours(["domains", "markers", "modules"])}
JOBS |= {job.__name__: job for job in (threads, pca, banksy, mofa, statsmodels)}

if __name__ == "__main__":
    name, path, options = sys.argv[1:]
    options = json.loads(options)
    with redirect_stdout(sys.stderr), threadpool_limits(1):
        accuracy = JOBS[name](read(path, options.get("backed")), options)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)
    print(json.dumps({**RESULT, "peak_gib": peak, "accuracy": accuracy}))
