"""Models from many fields, in the NumPy and SciPy that their authors would write.

Nothing here knows of minigrad. Each function takes a vector of parameters and returns a number.
"""

import numpy as np
import scipy.sparse
from scipy import special

rng = np.random.default_rng(0)
TIMES = np.linspace(0, 3, 12)
SIGNAL = np.sin(2 * TIMES) + 0.1 * rng.normal(size=12)
FEATURES = rng.normal(size=(12, 3))
COUNTS = rng.poisson(4, size=12)
SYMBOLS = rng.integers(3, size=12)


def gaussian_process(p):
    """Statistics: the marginal likelihood under a squared-exponential kernel."""
    amplitude, length, noise = np.exp(p)
    K = amplitude * np.exp(-0.5 * (np.subtract.outer(TIMES, TIMES) / length) ** 2)
    K[np.diag_indices_from(K)] += noise
    L = np.linalg.cholesky(K)
    alpha = np.linalg.solve(L.T, np.linalg.solve(L, SIGNAL))
    return 0.5 * SIGNAL @ alpha + np.log(np.diag(L)).sum()


def kalman_filter(p):
    """Tracking: the likelihood of positions under a model of damped velocity."""
    F = np.array([[1, 0.25], [0, p[0]]])
    Q, H = np.diag(p[1:3] ** 2), np.array([[1.0, 0.0]])
    x, P, cost = np.zeros(2), np.eye(2), 0.0
    for y in SIGNAL[:6]:
        x, P = F @ x, F @ P @ F.T + Q
        S = H @ P @ H.T + p[3] ** 2
        gain, innovation = P @ H.T @ np.linalg.inv(S), y - H @ x
        cost += np.linalg.slogdet(S)[1] + innovation @ np.linalg.solve(S, innovation)
        x, P = x + gain @ innovation, (np.eye(2) - gain @ H) @ P
    return cost


def hidden_markov(p):
    """Speech: the forward algorithm, in logarithms."""
    log_moves, log_emits = p[:4].reshape(2, 2), p[4:].reshape(2, 3)
    log_moves = log_moves - np.logaddexp.reduce(log_moves, axis=1, keepdims=True)
    log_emits = log_emits - np.log(np.exp(log_emits).sum(1))[:, np.newaxis]
    alpha = np.log([0.5, 0.5])
    for symbol in SYMBOLS:
        alpha = np.logaddexp.reduce(alpha[:, None] + log_moves, axis=0) + log_emits[:, symbol]
    return -np.logaddexp(*alpha)


def negative_binomial(p):
    """Ecology: a regression for overdispersed counts."""
    mu, r = np.exp(np.dot(FEATURES, p[:3])), np.exp(p[3])
    choose = special.gammaln(COUNTS + r) - special.gammaln(r) - special.gammaln(COUNTS + 1)
    return -np.sum(choose + r * np.log(r / (r + mu)) + special.xlogy(COUNTS, mu / (r + mu)))


def censored_lifetimes(p):
    """Reliability: gamma lifetimes, of which the long ones are only known to exceed a limit."""
    shape, rate = p
    t = TIMES[1:]
    density = shape * np.log(rate) + (shape - 1) * np.log(t) - rate * t - special.gammaln(shape)
    return -np.where(t < 2, density, np.log(special.gammaincc(shape, rate * 2))).sum()


def cox_regression(p):
    """Medicine: the partial likelihood of proportional hazards."""
    risk = np.take(FEATURES @ p, np.argsort(SIGNAL))
    at_risk = np.flip(np.cumsum(np.flip(np.exp(risk))))
    return -np.average(risk - np.log(at_risk), weights=SYMBOLS > 0)


def option_prices(p):
    """Finance: Black and Scholes's formula with a volatility smile."""
    strikes = np.linspace(0.8, 1.2, 5)
    sigma = np.polyval(p[:3], np.log(strikes))
    d1 = (-np.log(strikes) + p[3] + sigma**2 / 2) / sigma
    calls = special.ndtr(d1) - strikes * np.exp(-p[3]) * special.ndtr(d1 - sigma)
    return np.linalg.norm(calls - 0.1)


def portfolio_risk(p):
    """Risk management: variance, a quantile of the losses, and the worst drawdown."""
    weights = p / p.sum()
    returns = 0.05 * FEATURES @ weights
    wealth = np.cumprod(1 + returns)
    drawdown = np.max(1 - wealth / np.maximum.accumulate(wealth))
    return weights @ np.cov(FEATURES.T) @ weights - np.quantile(returns, 0.1) + drawdown


def garch(p):
    """Econometrics: a variance that remembers shocks."""
    omega, a, b = p
    variance = np.empty_like(p, shape=len(SIGNAL))
    variance[0] = SIGNAL.var()
    for t in range(1, len(SIGNAL)):
        variance[t] = omega + a * SIGNAL[t - 1] ** 2 + b * variance[t - 1]
    return np.mean(np.log(variance) + SIGNAL**2 / variance)


def epidemic(p):
    """Epidemiology: the SIR equations by Runge and Kutta's method."""

    def rate(y):
        s, i, _ = y
        return np.array([-p[0] * s * i, p[0] * s * i - p[1] * i, p[1] * i])

    y, infected = np.array([0.9, 0.1, 0.0]), []
    for _ in range(4):
        k1 = rate(y)
        k2 = rate(y + k1 / 2)
        k3 = rate(y + k2 / 2)
        y = y + (k1 + 2 * k2 + 2 * k3 + rate(y + k3)) / 6
        infected.append(y[1])
    return np.sum((np.array(infected) - 0.2) ** 2)


def heated_plate(p):
    """Heat transfer: explicit steps on a grid with fixed edges."""
    x, y = np.meshgrid(np.linspace(-1, 1, 6), np.linspace(-1, 1, 5))
    u = np.exp(-(np.hypot(x - p[0], y - p[1]) ** 2))
    for _ in range(4):
        u[0, :] = u[-1, :] = 0
        around = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]
        u[1:-1, 1:-1] += p[2] * (around - 4 * u[1:-1, 1:-1])
    return np.trapezoid(np.trapezoid(u**2, dx=0.4), dx=0.5)


def burgers(p):
    """Fluids: a spectral solver for a viscous wave."""
    x, k = np.arange(16) * np.pi / 8, np.fft.rfftfreq(16, 1 / 16)
    u = p[0] * np.sin(x) + p[1] * np.cos(2 * x)
    for _ in range(4):
        spectrum = np.fft.rfft(u) - 0.05 * 0.5j * k * np.fft.rfft(u**2)
        u = np.fft.irfft(spectrum * np.exp(-0.05 * p[2] * k**2))
    return np.sum(np.gradient(u, x) ** 2)


def truss(p):
    """Structures: the compliance of bars in a row, assembled element by element."""
    K = np.zeros_like(p, shape=(len(p) + 1, len(p) + 1))
    for e, area in enumerate(p):
        K[np.ix_([e, e + 1], [e, e + 1])] += area * np.array([[1, -1], [-1, 1]])
    load = np.ones(len(p))
    return load @ np.linalg.solve(K[1:, 1:], load)


def quantum_well(p):
    """Quantum mechanics: the gap and the ground state's spread in a quartic well."""
    x = np.linspace(-2, 2, 9)
    H = np.diag(2 + p[0] * x**2 + p[1] * x**4 + p[2] * x) - np.eye(9, k=1) - np.eye(9, k=-1)
    energies, states = np.linalg.eigh(H)
    return energies[1] - energies[0] + np.vdot(states[:, 0], x**2 * states[:, 0])


def lennard_jones(p):
    """Chemistry: the energy of a cluster of atoms."""
    atoms = p.reshape(-1, 3)
    i, j = np.triu_indices(len(atoms), 1)
    r = np.linalg.norm(atoms[i] - atoms[j], axis=1)
    bond_normal = np.cross(atoms[1] - atoms[0], atoms[2] - atoms[0])
    return 4 * np.sum(r**-12 - r**-6) + np.einsum("i,i", bond_normal, bond_normal)


def thin_films(p):
    """Optics: the reflectance of a stack of layers, by transfer matrices."""
    M = np.eye(2, dtype=complex)
    for n, thickness in zip([1.4, 2.1, 1.4], p):
        phase = 2 * np.pi * n * thickness
        c, s = np.cos(phase), np.sin(phase)
        M = M @ np.block([[c, 1j * s / n], [1j * n * s, c]])
    b, c = M @ [1, 1.5]
    return np.abs((b - c) / (b + c)) ** 2


def transit(p):
    """Astronomy: a blurred and shifted template against a light curve, with an Airy pattern."""
    kernel = np.exp(-((np.arange(-2, 3) / p[0]) ** 2))
    template = np.convolve(np.pad(np.cos(TIMES), 2, "edge"), kernel / kernel.sum(), "valid")
    model = np.interp(TIMES - p[1], TIMES, template)
    radius = p[2] * (1 + TIMES)
    return np.median(np.abs(model * (2 * special.j1(radius) / radius) ** 2 - SIGNAL))


def robot_arm(p):
    """Robotics: reach a point and face it, far from a singular pose."""
    angles = np.cumsum(p)
    links = np.column_stack([np.cos(angles), np.sin(angles)]) * [[1.0], [0.8], [0.5]]
    tip = links.sum(axis=0)
    reach = np.cumsum(links[::-1], axis=0)
    dexterity = np.linalg.svd(reach, compute_uv=False).min()
    return np.sum((tip - [1, 1]) ** 2) + np.arctan2(tip[1], tip[0]) ** 2 - dexterity


def denoising(p):
    """Imaging: total variation and a robust misfit."""
    image = p.reshape(3, 4)
    dx, dy = np.diff(image, axis=1, append=image[:, -1:]), np.roll(image, 1, axis=0) - image
    misfit = np.abs(image.ravel() - SIGNAL)
    huber = np.where(misfit < 0.5, misfit**2, misfit - 0.25)
    return np.sqrt(dx**2 + dy**2 + 0.01).sum() + huber.sum() + np.clip(image, 0, 1).std()


def page_rank(p):
    """Networks: rank on a sparse graph, with learned teleports."""
    links = scipy.sparse.csr_array(np.roll(np.eye(5), 1, 0) * 0.7 + np.roll(np.eye(5), 3, 0) * 0.3)
    teleport = special.expit(p)
    teleport /= teleport.sum()
    rank = np.full(5, 0.2)
    for _ in range(5):
        rank = 0.85 * (links @ rank) + 0.15 * teleport
    return special.entr(rank).sum()


def optimal_transport(p):
    """Machine learning: Sinkhorn's iterations between two clouds of points."""
    cost = np.square(p.reshape(3, 1, 2) - FEATURES[None, :4, :2]).sum(-1)
    K, u = np.exp(-cost), np.ones(3)
    for _ in range(5):
        v = 0.25 / K.T.dot(u)
        u = (1 / 3) / K.dot(v)
    return np.trace((np.outer(u, v) * K) @ cost.T)


def drug_clearance(p):
    """Pharmacology: decay rates, with the amplitudes eliminated by least squares."""
    basis = np.vstack([np.exp(-k * TIMES) for k in p] + [np.ones_like(TIMES)]).T
    amplitudes, *_ = np.linalg.lstsq(basis, SIGNAL, rcond=None)
    return np.nanmean((basis @ amplitudes - np.where(SYMBOLS == 0, np.nan, SIGNAL)) ** 2)


STARTS = {
    gaussian_process: [0.1, -0.3, -1.0],
    kalman_filter: [0.9, 0.3, 0.5, 0.4],
    hidden_markov: rng.normal(size=10),
    negative_binomial: [0.2, -0.1, 0.3, 0.5],
    censored_lifetimes: [1.7, 0.9],
    cox_regression: [0.3, -0.2, 0.1],
    option_prices: [0.4, -0.1, 0.25, 0.03],
    portfolio_risk: [0.5, 0.3, 0.4],
    garch: [0.1, 0.2, 0.6],
    epidemic: [0.8, 0.3],
    heated_plate: [0.1, -0.2, 0.15],
    burgers: [1.0, 0.4, 0.2],
    truss: [1.0, 0.8, 1.3, 0.6],
    quantum_well: [0.5, 0.1, 0.2],
    lennard_jones: [0, 0, 0, 1.1, 0.1, 0, 0.5, 1.0, 0.1, 0.6, 0.3, 1.0],
    thin_films: [0.11, 0.07, 0.2],
    transit: [1.2, 0.11, 0.6],
    robot_arm: [0.3, 0.6, 0.4],
    denoising: rng.normal(size=12),
    page_rank: rng.normal(size=5),
    optimal_transport: rng.normal(size=6),
    drug_clearance: [0.5, 2.0],
}
