"""jaxsurr and its peers behind one signature, at their defaults.

`PROGRAMS[name]()` imports a program and returns its `fit(x, y, noisy)`, which returns `predict(x)`, which
returns means and variances. With `noisy`, a peer is told to estimate noise, and the variances include it.
"""

import numpy as np


def _jaxsurr():
    import jax

    import jaxsurr as js

    jax.config.update("jax_enable_x64", True)

    def predictor(model, noisy):
        def predict(x):
            prediction = js.predict(model, x, noisy)
            return np.asarray(prediction.mean), np.asarray(prediction.var)

        jax.block_until_ready(model)
        return predict

    return js, predictor


def js_fit():
    js, predictor = _jaxsurr()
    return lambda x, y, noisy: predictor(js.fit(x, y), noisy)  # it is not told of the noise


def js_kriging():
    js, predictor = _jaxsurr()
    return lambda x, y, noisy: predictor(js.kriging.fit(x, y, noise=None if noisy else 0.0), noisy)


def js_product_kriging():
    js, predictor = _jaxsurr()
    kernel = js.kernels.matern(2.5, form="product")  # libKriging's own
    return lambda x, y, noisy: predictor(js.kriging.fit(x, y, kernel, noise=None if noisy else 0.0), noisy)


def js_vecchia():
    js, predictor = _jaxsurr()
    return lambda x, y, noisy: predictor(js.vecchia.fit(x, y), noisy)


def botorch(device="cpu"):
    import torch
    from botorch.fit import fit_gpytorch_mll
    from botorch.models import SingleTaskGP
    from botorch.models.transforms import Normalize
    from gpytorch.mlls import ExactMarginalLogLikelihood

    def fit(x, y, noisy):
        torch.manual_seed(0)
        x, y = (torch.tensor(values, device=device) for values in (x, y))
        model = SingleTaskGP(x, y[:, None], input_transform=Normalize(x.shape[1]))
        fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))

        @torch.no_grad()
        def predict(x):
            points = torch.tensor(x, device=device)
            # A posterior is joint over its points, so memory limits how many it can take at once.
            parts = (model.posterior(chunk, observation_noise=noisy) for chunk in points.split(1000))
            return torch.cat([torch.cat([part.mean, part.variance], 1) for part in parts]).cpu().numpy().T

        return predict

    return fit


def libkriging():
    from pylibkriging import Kriging

    def fit(x, y, noisy):
        model = Kriging(y, x, "matern5_2", normalize=True, noise="nugget" if noisy else None)

        def predict(x):
            # It holds a matrix over all the points, so memory limits how many it can take at once.
            parts = (np.column_stack(model.predict(x[i : i + 200])[:2]) for i in range(0, len(x), 200))
            mean, std = np.concatenate(list(parts)).T
            return mean, std**2

        return predict

    return fit


def scikit_learn():
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import MinMaxScaler

    def fit(x, y, noisy):
        kernel = kernels.ConstantKernel() * kernels.Matern(np.ones(x.shape[1]), nu=2.5)
        regressor = GaussianProcessRegressor(
            kernel + kernels.WhiteKernel() if noisy else kernel, normalize_y=True
        )
        model = make_pipeline(MinMaxScaler(), regressor).fit(x, y)

        def predict(x):
            mean, std = model.predict(x, return_std=True)
            return mean, std**2

        return predict

    return fit


def smt():
    from smt.surrogate_models import KRG

    def fit(x, y, noisy):
        model = KRG(eval_noise=noisy, print_global=False)
        model.set_training_values(x, y)
        model.train()
        return lambda x: (model.predict_values(x).ravel(), model.predict_variances(x).ravel())

    return fit


def egobox():
    from egobox import Gpx

    def fit(x, y, noisy):
        model = Gpx.builder(seed=0).fit(np.ascontiguousarray(x), np.ascontiguousarray(y))
        return lambda x: (model.predict(x).ravel(), model.predict_var(x).ravel())

    return fit


PEERS = {
    "BoTorch": botorch,
    "egobox": egobox,
    "libKriging": libkriging,
    "scikit-learn": scikit_learn,
    "SMT": smt,
}
PROGRAMS = {
    "js.fit": js_fit,
    "js.kriging.fit": js_kriging,
    "js.kriging.fit, product": js_product_kriging,
    "js.vecchia.fit": js_vecchia,
    **PEERS,
}


def score(predict, split):
    """RMSE over the test responses' standard deviation, and the share of them within 1.96 predicted ones."""
    mean, variance = predict(np.ascontiguousarray(split.x_test))
    errors = split.y_test - mean
    return np.sqrt(np.mean(errors**2)) / split.y_test.std(), np.mean(errors**2 < 1.96**2 * variance)


def geometric_mean(values):
    return np.exp(np.mean(np.log(values)))


def print_row(*cells, header=False):
    """A row of a Markdown table."""
    print("| " + " | ".join(map(str, cells)) + " |" + header * ("\n" + "|---" * len(cells) + "|"), flush=True)
