"""The three workloads that `scipy.optimize` would call, for any library `xp` like NumPy."""

DT = 0.01


def swing(xp, angle, speed, stiffness, damping):
    return angle + DT * speed, speed - DT * (stiffness * xp.sin(angle) + damping * speed)


def miss(angle, speed):
    return (angle - 0.3) ** 2 + speed**2


def pendulum(xp, sizes, p):
    angle, speed, stiffness, damping = p[0], p[1], p[2], p[3]
    for _ in range(sizes["steps"]):
        angle, speed = swing(xp, angle, speed, stiffness, damping)
    return miss(angle, speed)


def rosenbrock(xp, sizes, x):
    return xp.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def mixture(xp, sizes, p, x):
    """The mean negative log-likelihood, less its constant."""
    k = sizes["components"]
    logits, means, log_scales = p[:k], p[k : 2 * k], p[2 * k :]
    z = (x[:, None] - means) * xp.exp(-log_scales)
    log_weights = logits - xp.logsumexp(logits, 0)
    return -xp.mean(xp.logsumexp(log_weights - log_scales - 0.5 * z**2, 1))
