"""From format 1 of saved models to format 2, as plain data. Nothing here may depend on the package's records.

The numbers are the constants that the predictions of release 0.2.0 read from its code.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

Fields: TypeAlias = dict[str, Any]

_MODEL = {"layout": "schema", "given": "runs", "pins": "ignores_constant_inputs", "process": "posterior"}
_RENAMED_TAGS = {"layout": "schema", "process": "posterior"}
_RENAMED_FIELDS = {
    **dict.fromkeys(
        ("batch", "ensemble", "kriging", "kriging.gradients", "linear", "multifidelity", "stochastic"), _MODEL
    ),
    "classifier": _MODEL | {"labels": "classes"},
    "ensemble.component": {"process": "posterior", "optimism": "loo_correction"},
    "ensemble.mixture": {"fine_share": "microscale_fraction"},
    "multifidelity.level": _MODEL,
    "problem": {"scatter": "nugget_weights", "inherited": "known_covariance"},
    "system.ordinary": {"whitened": "whitened_q", "spread": "beta_root"},
    "trend": {"twin": "working_basis", "to_twin": "to_working"},
    "vecchia": _MODEL | {"locals": "residuals"},
    "vecchia.local": {"pins": "ignores_constant_inputs", "fine_share": "microscale_fraction"},
}
_CONSTANTS: dict[str, Fields] = {
    "classifier": {"sharpness": None},
    "ensemble": {
        "member_names": [
            "radial Matérn 5/2",
            "weighted product, learned roughness",
            "weighted product, Matérn 5/2",
            "one oblique direction",
            "three oblique directions",
        ]
    },
    "ensemble.component": {"margin": 0.25, "quadrature_nodes": 6},
    "ensemble.mixture": {"disagreement": 2.0, "ceiling": None},
    "ensemble.output": {"outlier": None},
    "kernel.member": {"margin": 0.25, "indicators": []},
    "kernel.warped": {"margin": 0.25},
    "layout": {"space": None, "shape": None},
    "multifidelity": {"disagreement": 1.0},
    "multifidelity.level": {"inflation": None},
    "vecchia.local": {"pooling": 5.0},
}


def _record(tag: str, **fields: Any) -> Fields:
    return {"type": tag, "fields": fields}


def _inside(fields: Fields, *path: str) -> Fields:
    """The fields of the record at the end of a path of field names."""
    for name in path:
        fields = fields[name]["fields"]
    return fields


def _noise(form: str) -> Fields:
    # "found" is an ensemble that was given no variances. Its nugget shows whether it found any.
    estimated, known = form in ("estimated", "found"), form in ("one number", "per row")
    return _record("noise", estimated=estimated, known=known, per_row=form == "per row")


def _schema(fields: Fields) -> None:
    response, outputs = fields.pop("response"), fields["outputs"]
    fields |= {"outputs": outputs or [response], "output_axis": bool(outputs), "noise": _noise("estimated")}


def _model(fields: Fields) -> None:
    """Give a model's runs their output axis, and move the form of its noise into its schema."""
    schema, runs = _inside(fields, "schema"), _inside(fields, "runs")
    schema["noise"] = _noise(fields.pop("noise_form", "estimated"))
    if not schema["output_axis"]:
        runs |= {"y": runs["y"][..., None], "noise": runs["noise"][..., None]}


def _kriging(fields: Fields) -> None:
    """Part the posterior into what the outputs have in common, and each one's own arrays."""
    _model(fields)
    stacking = _inside(fields, "status")["code"].ndim  # the leading axes of models that `vmap` stacked
    several = fields["posterior"]["type"] == "processes"
    common = _inside(fields, "posterior")["stacked"] if several else fields["posterior"]
    problem, covariance, system = (
        _inside(common["fields"], name) for name in ("problem", "covariance", "system")
    )
    fit = _inside(system, "fit")
    holders = {"y": _inside(problem, "runs"), "offset": problem, "scale": problem, "sigma2": covariance}
    holders |= {"beta": fit, "residual": fit, "sum_of_squares": fit, "alpha": system}
    own = {}
    for name, holder in holders.items():
        own[name], holder[name] = holder[name] if several else np.expand_dims(holder[name], stacking), None
    if several:  # each output had its own copy of these
        fit |= {name: fit[name].take(0, stacking) for name in ("q", "root")}
    fields["posterior"] = _record(
        "posterior.shared", common=common, outputs=_record("posterior.output", **own)
    )


def _mixture(fields: Fields) -> None:
    fields["members"] = [fields["members"]]  # one group


def _stochastic(fields: Fields) -> None:
    fields["runs"] = _inside(fields, "response")["runs"]


def _multifidelity(fields: Fields) -> None:
    level = _inside(fields, "level")
    fields["runs"] = level.pop("runs")
    del level["schema"], level["status"], level["at_runs"]
    _model(fields)


def _vecchia(fields: Fields) -> None:
    _model(fields)
    if not _inside(fields, "schema")["output_axis"]:
        fields["checked"] = fields["checked"][..., None]


def _local(fields: Fields) -> None:
    moved = {
        "factor": "calibration",
        "widening": "widening",
        "error_range2": "reach",
        "checked_distance2": "gap",
    }
    calibration = {name: fields.pop(old) for name, old in moved.items()}
    fields["calibration"] = _record("vecchia.calibration", **calibration, ramp=3.0, unchecked_trend=0.0)


def _leaves(fields: Fields) -> None:
    fields["oversampling"] = 4 + 3 * min(fields["points"].shape[-2], 8)


_RESHAPED: dict[str, Callable[[Fields], None]] = {
    "classifier": _model,
    "ensemble": _model,
    "ensemble.mixture": _mixture,
    "kriging": _kriging,
    "kriging.gradients": _kriging,
    "layout": _schema,
    "linear": _model,
    "multifidelity": _multifidelity,
    "stochastic": _stochastic,
    "vecchia": _vecchia,
    "vecchia.leaves": _leaves,
    "vecchia.local": _local,
}


def upgrade(node: Any) -> Any:
    """A tree of format 1, with its arrays in place, as one of format 2."""
    if isinstance(node, list):
        return [upgrade(each) for each in node]
    if not isinstance(node, dict) or "fields" not in node:
        return node
    tag: str = node.get("type", "")  # none for a dict, or a user's own class
    renamed = _RENAMED_FIELDS.get(tag, {})
    fields = {renamed.get(name, name): upgrade(each) for name, each in node["fields"].items()}
    fields |= _CONSTANTS.get(tag, {})
    if tag in _RESHAPED:
        _RESHAPED[tag](fields)
    return _record(_RENAMED_TAGS.get(tag, tag), **fields) if tag else node | {"fields": fields}
