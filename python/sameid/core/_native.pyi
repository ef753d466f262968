# The functions of every native module. The headers in csrc/ document them.
from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]

PANEL_BYTES: int

def supported_isas() -> list[str]: ...
def pack(matrix: Array, transposed: bool, panels: Array, /) -> None: ...
def transpose(matrix: Array, out: Array, threads: int, /) -> None: ...
def apply_affine(
    vectors: Array,
    mean: Array,
    panels: Array | None,
    offset: Array | None,
    out: Array,
    threads: int,
    /,
) -> bool: ...
def exponentiate(values: Array, /) -> None: ...
def multiply(left: Array, panels: Array, out: Array, threads: int, /) -> None: ...

# features
def log_energies(
    signal: Array,
    window: Array,
    step: int,
    filters: Array,
    preemphasis: float,
    floor: float,
    out: Array,
    threads: int,
    /,
) -> None: ...
def fill_derivatives(frames: Array, width: int, /) -> None: ...
def two_gaussian_threshold(energies: Array, /) -> float: ...
def dct_blocks(
    image: Array, basis: Array, down: Array, across: Array, step: int, out: Array, /
) -> None: ...

# gmm
Recordings = tuple[Array, ...]
Arrays = tuple[Array | None, ...]

SEED_CANDIDATES: int

def seed_clusters(frames: Array, uniform: Array, chosen: Array, /) -> int: ...
def assign_clusters(
    frames: Recordings,
    coordinates: Array,
    table: Array,
    sums: Arrays,
    labels: Array | None,
    threads: int,
    /,
) -> None: ...
def log_likelihoods(frames: Recordings, model: Arrays, out: Array, threads: int, /) -> None: ...
def total_statistics(frames: Recordings, model: Arrays, out: Arrays, threads: int, /) -> float: ...
def statistics(frames: Recordings, model: Arrays, out: Arrays, threads: int, /) -> None: ...
def log_ratios(
    frames: Recordings,
    model: Arrays,
    changes: Array,
    world_weight: float | None,
    out: Array,
    threads: int,
    /,
) -> None: ...

# hmm
PasswordForm = tuple[int, int, int, float, float | None]

def score_passwords(
    form: PasswordForm,
    models: Array,
    utterances: Recordings,
    client: Array,
    world: Array,
    threads: int,
    /,
) -> None: ...
def align_password(
    form: PasswordForm, model: Array, utterances: Recordings, out: Array, /
) -> None: ...

# scoring
Trials = tuple[Any, ...]

def store_scores(trials: Trials, out: Array, threads: int, /) -> None: ...
def score_pairs(
    trials: Trials, rows: Array, columns: Array, out: Array, threads: int, /
) -> None: ...
def make_sketch(vectors: Array, threads: int, /) -> Array: ...
def keep_best(trials: Trials, out: Array, rows: Array, threads: int, /) -> None: ...
def take_moments(
    trials: Trials, of_probes: bool, top: int, people: Arrays | None, out: Array, threads: int, /
) -> None: ...
def normalise_lengths(vectors: Array, length: float, out: Array, threads: int, /) -> bool: ...

# factors
Subspace = tuple[int, int, int, Array]

def subspace_size(components: int, width: int, rank: int, /) -> int: ...
def prepare_subspace(
    subspace: Subspace, loading: Array, variances: Array, threads: int, /
) -> None: ...
def infer_factors(
    subspace: Subspace,
    items: Arrays,
    out: Array,
    weighted: Array | None,
    total: Array | None,
    threads: int,
    /,
) -> float: ...
def add_cross_moments(
    subspace: Subspace, items: Arrays, factors: Array, out: Array, threads: int, /
) -> None: ...
def update_loading(weighted: Array, cross: Array, loading: Array, threads: int, /) -> None: ...
def residuals(
    subspace: Subspace, items: Arrays, starts: Array, factors: Array, out: Array, threads: int, /
) -> None: ...
def expand_factors(subspace: Subspace, factors: Array, out: Array, threads: int, /) -> None: ...
def gauss_seidel(
    sessions: Subspace,
    identities: Subspace | None,
    prior: Array,
    precision: Array,
    items: Arrays,
    starts: Array,
    sweeps: int,
    tolerance: float,
    out: Array,
    threads: int,
    /,
) -> None: ...
def exact_isv(
    sessions: Subspace, relevance: float, items: Arrays, starts: Array, out: Array, threads: int, /
) -> None: ...

# plda
def add_scatter(
    vectors: Array,
    pivot: Array,
    classes: Array,
    weights: Array | None,
    products: Array,
    class_sums: Array,
    threads: int,
    /,
) -> None: ...
def set_evidence(psi: Array, sizes: Array, sums: Array, out: Array, threads: int, /) -> None: ...
def expect_identities(
    rows: Arrays, projector: Array, psi: Array, out: Arrays, threads: int, /
) -> float: ...
def score_weighted(
    psi: Array, models: Array, probes: Array, out: Array, threads: int, /
) -> None: ...
