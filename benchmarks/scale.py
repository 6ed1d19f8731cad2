"""Many runs and many fits: python benchmarks/scale.py [section ...]

The sections are growth, switch, sparse, many and sizes. Each measurement has a fresh process to itself.
"""

import itertools
import os
import resource
import sys
import time
from pathlib import Path

import numpy as np
import problems
from programs import PROGRAMS, print_row, score
from speed import alone, peak_memory, timed


def load():
    import jax

    import jaxsurr as js

    jax.config.update("jax_enable_x64", True)
    return jax, js


def arm(runs):
    return problems.Simulated(problems.robot_arm, 8, runs)(0)


def naval(output):
    table = np.loadtxt(Path(os.environ["JAXSURR_DATA"], "naval.csv"), delimiter=",", skiprows=1)
    train, test = np.split(np.random.default_rng(0).permutation(table), [10_000])
    return problems.Split(train[:, :3], train[:, 3 + output], test[:, :3], test[:, 3 + output], True)


def once(program, problem, argument):
    """The seconds to fit and to predict the test points, compilation included; error, coverage and memory."""
    fit, data = PROGRAMS[program](), problem(argument)
    start = time.perf_counter()
    error, coverage = score(fit(data.x, data.y, data.noisy), data)
    return time.perf_counter() - start, error, coverage, peak_memory()


def growth():
    print_row("Robot arm", "Runs", "Time (s)", "Error", "Coverage", "Peak memory (GiB)", header=True)
    cases = itertools.product(("js.fit", "js.vecchia.fit"), (10**4, 10**5, 10**6))
    for program, runs in ("js.kriging.fit", 2000), ("js.fit", 2000), *cases:
        seconds, error, coverage, memory = alone(once, program, arm, runs)
        print_row(program, f"{runs:,}", f"{seconds:.1f}", f"{error:.3f}", f"{coverage:.3f}", memory)


def errors_around_the_switch(name, inputs, sizes):
    fit, data = PROGRAMS["js.fit"](), problems.Simulated(getattr(problems, name), inputs, max(sizes))(0)
    return [score(fit(data.x[:n], data.y[:n], False), data) for n in sizes]


def switch():
    sizes = 2000, 2001, 3000
    print_row("Error (coverage)", *(f"{n:,} runs" for n in sizes), header=True)
    for name, inputs in ("robot_arm", 8), ("piston", 7), ("welch", 20):
        found = alone(errors_around_the_switch, name, inputs, sizes)
        print_row(name, *(f"{error:.3g} ({coverage:.2f})" for error, coverage in found))


def standardised(problem, argument):
    data = problem(argument)
    x, x_test = ((each - data.x.min(0)) / np.ptp(data.x, 0) for each in (data.x, data.x_test))
    y, y_test = ((each - data.y.mean()) / data.y.std() for each in (data.y, data.y_test))
    return problems.Split(x, y, x_test, y_test, data.noisy)


def variational(problem, argument, seconds):
    """GPyTorch's variational GP with 500 inducing points, trained by natural gradients for so long."""
    import gpytorch as gp
    import torch

    class Model(gp.models.ApproximateGP):
        def __init__(self, points):
            distribution = gp.variational.NaturalVariationalDistribution(len(points))
            super().__init__(gp.variational.VariationalStrategy(self, points, distribution))
            self.mean = gp.means.ConstantMean()
            self.kernel = gp.kernels.ScaleKernel(gp.kernels.MaternKernel(2.5, ard_num_dims=points.shape[1]))

        def forward(self, x):
            return gp.distributions.MultivariateNormal(self.mean(x), self.kernel(x))

    torch.manual_seed(0)
    data, start = standardised(problem, argument), time.perf_counter()
    x, y = torch.tensor(data.x), torch.tensor(data.y)
    model = Model(x[:500].clone()).double()
    likelihood = gp.likelihoods.GaussianLikelihood(noise_constraint=gp.constraints.GreaterThan(1e-8)).double()
    likelihood.noise = 0.01
    bound = gp.mlls.VariationalELBO(likelihood, model, len(x))
    groups = [
        {
            "params": [*model.mean.parameters(), *model.kernel.parameters(), *likelihood.parameters()],
            "lr": 0.05,
        },
        {"params": [model.variational_strategy.inducing_points], "lr": 0.01},
    ]
    optimizers = gp.optim.NGD(model.variational_parameters(), len(x), lr=0.1), torch.optim.Adam(groups)
    rates = [(group, group["lr"]) for each in optimizers for group in each.param_groups]
    while (elapsed := time.perf_counter() - start) < seconds:
        for group, rate in rates:
            group["lr"] = rate * min(1, 2 * (1 - elapsed / seconds))
        rows = torch.randint(len(x), (1024,))
        (-bound(model(x[rows]), y[rows])).backward()
        for each in optimizers:
            each.step()
            each.zero_grad()
    with torch.no_grad():
        found = likelihood.eval()(model.eval()(torch.tensor(data.x_test)))
        error = score(lambda _: (found.mean.numpy(), found.variance.numpy()), data)[0]
    return time.perf_counter() - start, error


def sparse_smt(problem, argument, seconds):
    """SMT's sparse GP, with its inducing points doubled until the fits have taken so long: the best."""
    from smt.surrogate_models import SGP

    data, start, errors, count = standardised(problem, argument), time.perf_counter(), [], 32
    while time.perf_counter() - start < seconds:
        model = SGP(n_start=1, print_global=False)
        model.set_training_values(data.x, data.y)
        model.set_inducing_inputs(Z=data.x[:count].copy())
        model.train()
        errors.append(score(lambda x, model=model: (model.predict_values(x).ravel(), 0), data)[0])
        count *= 2
    return time.perf_counter() - start, min(errors)


def sparse():
    print_row("Error (seconds)", "js.fit", "GPyTorch's variational GP", "SMT's sparse GP", header=True)
    outputs = "shaft torque", "generator speed", "exit temperature", "fuel flow"
    cases = {"robot arm": (arm, 10**5)} | {f"naval, {name}": (naval, k) for k, name in enumerate(outputs)}
    for name, case in cases.items():
        ours = alone(once, "js.fit", *case)[:2]
        found = ours, *(alone(peer, *case, ours[0]) for peer in (variational, sparse_smt))
        print_row(name, *(f"{error:.2g} ({seconds:.0f})" for seconds, error in found))


def data_sets(count=1000):
    """Sets of 50 runs of 4 inputs of the piston, each with its other inputs held somewhere else."""
    rng = np.random.default_rng(0)
    x, x_test, held = rng.random((count, 50, 4)), rng.random((200, 4)), rng.random((count, 3))

    def piston(x, rest):
        return problems.piston(np.column_stack([x, np.tile(rest, (len(x), 1))]))

    return x, np.stack(list(map(piston, x, held))), x_test, np.stack([piston(x_test, rest) for rest in held])


def time_many(program):
    x, y, x_test, y_test = data_sets()
    if program == "BoTorch, batched":
        import torch
        from botorch.fit import fit_gpytorch_mll
        from botorch.models import SingleTaskGP
        from gpytorch.mlls import ExactMarginalLogLikelihood

        def fit():
            model = SingleTaskGP(torch.tensor(x), torch.tensor(y)[..., None])
            fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
            return lambda: model.posterior(torch.tensor(x_test)).mean[..., 0].detach().numpy()

    elif program == "libKriging, in a loop":
        one = PROGRAMS["libKriging"]()

        def fit():
            models = [one(*each, False) for each in zip(x, y, strict=True)]
            return lambda: np.stack([model(x_test)[0] for model in models])

    else:
        jax, js = load()

        def fit():
            batch = jax.block_until_ready(js.many.fit(x, y))
            return lambda: js.predict_mean(batch, x_test).T

    first, warm, predict = timed(fit, 0)
    memory = peak_memory()
    return first, warm, np.median(np.std(predict() - y_test, 1) / y_test.std(1)), memory


def many():
    print_row("1,000 fits", "First call (s)", "Warm (s)", "Median error", "Peak memory (GiB)", header=True)
    for program in "js.many.fit", "libKriging, in a loop", "BoTorch, batched":
        first, warm, error, memory = alone(time_many, program)
        print_row(program, f"{first:.2f}", f"{warm:.2f}", f"{error:.3f}", memory)


# For each model: what grows, its usual size, and the powers of it that time and memory may grow by.
SIZES = {
    "linear": ("runs", 10_000, 1, 1),
    "kriging": ("runs", 200, 3, 2),
    "fit": ("runs", 200, 3, 2),
    "stochastic": ("sites", 100, 3, 2),
    "classification": ("runs", 200, 3, 2),
    "multifidelity": ("cheap runs", 80, 3, 2),
    "gradients": ("runs", 20, 3, 2),
    "vecchia": ("runs", 10_000, 1, 1),
    "many": ("fits", 100, 1, 1),
    "shared θ": ("outputs", 100, 1, 1),
}


def time_size(name, n):
    jax, js = load()
    rng = np.random.default_rng(0)
    x = rng.random((200 if name == "shared θ" else n, 4))
    y = np.sin(3 * x[:, 0] * x[:, 1]) + np.exp(x[:, 2] * x[:, 3])
    inner = np.column_stack([3 * np.cos(3 * x[:, 0] * x[:, 1])] * 2 + [np.exp(x[:, 2] * x[:, 3])] * 2)
    noisy = np.repeat(y, 5) + np.repeat(x[:, 0], 5) * rng.normal(0, 0.1, 5 * len(x))
    sets = data_sets(n)[:2] if name == "many" else None
    fit = {
        "linear": lambda: js.linear.fit(x, y, js.bases.legendre(4)),
        "kriging": lambda: js.kriging.fit(x, y),
        "fit": lambda: js.fit(x, y),
        "stochastic": lambda: js.stochastic.fit(np.repeat(x, 5, 0), noisy),
        "classification": lambda: js.classification.fit(x, noisy[::5] > 2),
        "multifidelity": lambda: js.multifidelity.fit([x, x[: n // 4]], [y, (y + y * x[:, 0])[: n // 4]]),
        "gradients": lambda: js.gradients.fit(x, y, inner * x[:, [1, 0, 3, 2]]),
        "vecchia": lambda: js.vecchia.fit(x, y, progress=False),
        "many": lambda: js.many.fit(*sets),
        "shared θ": lambda: js.kriging.fit(x, np.sin(np.outer(y, np.linspace(1, 2, n)))),
    }[name]
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    warm = timed(lambda: jax.block_until_ready(fit()).status.code, 1)[1]
    return warm, float(peak_memory()) - before


def sizes():
    columns = (
        "Size",
        "Warm (s)",
        "At 10× (s)",
        "Power (stated)",
        "Memory (GiB)",
        "At 10× (GiB)",
        "Power (stated)",
    )
    print_row("Model", *columns, header=True)
    for name, (what, n, *stated) in SIZES.items():
        cells = []
        found = zip(alone(time_size, name, n), alone(time_size, name, 10 * n), stated, strict=True)
        for small, large, power in found:
            cells += [f"{small:.3g}", f"{large:.3g}", f"{np.log10(large / small):.1f} ({power})"]
        print_row(name, f"{n:,} {what}", *cells)


if __name__ == "__main__":
    sections = {section.__name__: section for section in (growth, switch, sparse, many, sizes)}
    for name in sys.argv[1:] or sections:
        print(f"\n{name}\n")
        sections[name]()
